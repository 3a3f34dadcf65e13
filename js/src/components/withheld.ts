/** What the Shield withheld. It comes from the kernel by key, and is drawn without entering any output. */
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import type { Widget } from "@lumino/widgets";
import { button, h } from "../dom";
import type { Artifact, ToolFinished } from "../events";
import { withCodeSpans } from "../text";
import { disclosure, drawArtifacts, output } from "./artifact";

interface Display {
  data: Record<string, never>;
  metadata?: Record<string, never>;
}

/** With no `token`, there is no output to keep it in. */
interface Whole {
  artifacts: Artifact[];
  displays: Display[];
  token: string;
}

/** `result` is null if this kernel does not hold it. */
export interface WithheldMessage {
  type: "withheld";
  key: string;
  result: Whole | null;
}

type Watcher = (whole: Whole | null) => void;

/** One kernel's withheld results, as far as the page has them. */
export class WithheldResults {
  private readonly known = new Map<string, Whole | null>();
  private readonly watchers = new Map<Watcher, string>();

  constructor(
    private readonly ask: (key: string) => void,
    readonly rendermime: IRenderMimeRegistry | undefined,
    readonly keep?: (key: string, token: string, card: HTMLElement) => void,
  ) {}

  watch(key: string, watcher: Watcher): () => void {
    this.watchers.set(watcher, key);
    if (this.known.has(key)) watcher(this.known.get(key) ?? null);
    else this.ask(key);
    return () => this.watchers.delete(watcher);
  }

  take({ key, result }: WithheldMessage): void {
    this.known.set(key, result);
    for (const [watcher, watched] of this.watchers) if (watched === key) watcher(result);
  }

  askAgain(): void {
    for (const key of new Set(this.watchers.values())) if (!this.known.has(key)) this.ask(key);
  }

  /** For a key whose token is spent. */
  refresh(key: string): void {
    this.known.delete(key);
    this.askAgain();
  }

  /** The kernel restarted, or is another. */
  forget(): void {
    this.known.clear();
    for (const watcher of this.watchers.keys()) watcher(null);
  }
}

export interface WithheldHost {
  withheld: WithheldResults | undefined;
  inPanel?: boolean;
}

export function unsentLabel(...detail: (Node | string)[]): HTMLElement {
  return h("div", "ca-withheld", h("span", "", h("b", "", "Not sent to the model."), " ", ...detail));
}

const SAVED = {
  none: "Not saved in the notebook.",
  pictures: "Only its pictures are saved in the notebook.",
  all: "Saved in the notebook.",
};

/** The result of a call that the Shield withheld something of: a line that says where it is, then itself. */
export class WithheldView {
  readonly element = h("div", "ca-unsent");
  private readonly unwatch: (() => void) | undefined;
  private cleanups: (() => void)[] = [];

  constructor(
    private readonly event: ToolFinished,
    private readonly host: WithheldHost,
  ) {
    this.draw(event.unsent?.length ? { artifacts: event.unsent, displays: [], token: "" } : null);
    if (event.held && event.saved !== "all")
      this.unwatch = host.withheld?.watch(event.held, this.draw.bind(this));
  }

  dispose(): void {
    this.unwatch?.();
    this.clear();
  }

  private clear(): void {
    for (const cleanup of this.cleanups.splice(0)) cleanup();
  }

  private draw(whole: Whole | null): void {
    const { withheld, held = "", saved, artifacts, value } = this.event;
    this.clear();
    const label = unsentLabel(...withCodeSpans(withheld));
    // The panel cannot tell what a cell has kept of the same result.
    const where = this.host.inPanel ? "The panel is not saved." : SAVED[saved ?? "none"];
    // An earlier release saved pictures, and no word of that.
    if (held) label.firstElementChild?.append(" ", h("b", "", where));
    const inFull = whole || saved === "all";
    if (held && !inFull) label.firstElementChild?.append(" Only the kernel that made it can show all of it.");
    const keep = this.host.withheld?.keep;
    if (whole?.token && keep) {
      const control = button("Keep in notebook", () => {
        control.disabled = true;
        control.textContent = "Waiting for the kernel…";
        keep(held, whole.token, this.element);
      });
      control.title = "Anyone who gets the notebook file will see this.";
      label.append(control);
    }
    const drawn = drawArtifacts(whole?.artifacts ?? artifacts);
    this.element.replaceChildren(
      label,
      ...(drawn ?? (whole?.displays.length ? [] : [output(value)])),
      ...(whole?.displays ?? []).map((display) => this.display(display)),
      ...(drawn || whole?.displays.length ? [disclosure("What the model received", output(value))] : []),
    );
  }

  /** Approved code made it, so it is trusted as a cell's output is. */
  private display({ data, metadata = {} }: Display): HTMLElement {
    const host = h("div", { class: "ca-rich", tabindex: "0" });
    const rendermime = this.host.withheld?.rendermime;
    const type = rendermime?.preferredMimeType(data, "any");
    if (!rendermime || !type) {
      const html = data["text/html"];
      const text = data["text/plain"] ?? "This front end can draw this output only once it is saved.";
      const frame = html && h("iframe", { srcdoc: html, sandbox: "allow-scripts", title: "Output" });
      host.append(frame || output(text));
      return host;
    }
    const renderer: IRenderMime.IRenderer = rendermime.createRenderer(type);
    // A chart measures its place, so it waits until it has one.
    const placed = new ResizeObserver(() => {
      if (!host.isConnected) return;
      placed.disconnect();
      // Every renderer inherits this, and the turn's widget has no Lumino of its own.
      (renderer.constructor as unknown as typeof Widget).attach(renderer, host);
      const model = rendermime.createModel({ data, metadata, trusted: true });
      renderer.renderModel(model).catch(() => host.replaceChildren("This output could not be drawn."));
    });
    placed.observe(host);
    this.cleanups.push(() => {
      placed.disconnect();
      // Lumino refuses to detach a widget whose host has left the page.
      renderer.clearFlag((renderer.constructor as unknown as typeof Widget).Flag.IsAttached);
      renderer.dispose();
    });
    return host;
  }
}

/** What the Shield withheld. It comes from the kernel by key, and is drawn without entering any output. */
import { button, h } from "../dom";
import type { Artifact, ToolFinished } from "../events";
import { withCodeSpans } from "../text";
import { disclosure, drawArtifacts, output } from "./artifact";
import { type Display, type DisplayHost, Displays } from "./display";

/** `text` is what will be sent, while it waits. `problem` is why the last choice was refused. */
interface Release {
  state: "withheld" | "waiting" | "sent";
  token: string;
  text: string;
  problem: string;
}

export interface ReleaseChoice {
  type: "release";
  key: string;
  token: string;
  send: boolean;
}

/** With no `token`, there is no output to keep it in. With no `release`, it has no text that the model lacks. */
interface Whole {
  artifacts: Artifact[];
  displays: Display[];
  token: string;
  release?: Release | null;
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
    readonly send: (message: { type: "withheld"; key: string } | ReleaseChoice) => void,
    readonly keep?: (key: string, token: string, card: HTMLElement) => void,
  ) {}

  watch(key: string, watcher: Watcher): () => void {
    this.watchers.set(watcher, key);
    if (this.known.has(key)) watcher(this.known.get(key) ?? null);
    else this.ask(key);
    return () => this.watchers.delete(watcher);
  }

  private ask(key: string): void {
    this.send({ type: "withheld", key });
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

export interface WithheldHost extends DisplayHost {
  withheld: WithheldResults | undefined;
  inPanel?: boolean;
}

const RELEASED = {
  waiting: "Its text goes to the model with your next prompt.",
  sent: "You released its text to the model.",
};

function label(headline: string, ...detail: (Node | string)[]): HTMLElement {
  return h("div", "ca-withheld", h("span", "", h("b", "", headline), " ", ...detail));
}

export function unsentLabel(detail: string): HTMLElement {
  return label("Not sent to the model.", detail);
}

/** render/cards.py has the same. */
function standsIn({ kind, payload }: Artifact, told: string): boolean {
  return kind === "text" && (payload as { text?: string } | null)?.text === told;
}

const WAITING = "Waiting for the kernel…";

const SAVED = {
  none: "Not saved in the notebook.",
  pictures: "Only its pictures are saved in the notebook.",
  all: "Saved in the notebook.",
};

/** The result of a call that the Shield withheld something of: a line that says where it is, then itself. */
export class WithheldView {
  readonly element = h("div", "ca-unsent");
  private readonly unwatch: (() => void) | undefined;
  private readonly displays: Displays;

  /** `place` is given the artifacts, and returns those that it has no place for. */
  constructor(
    private readonly event: ToolFinished,
    private readonly host: WithheldHost,
    private readonly place?: (artifacts: Artifact[]) => Artifact[],
  ) {
    // What the kernel sends is not from the file.
    this.displays = new Displays(event.displays?.length ? host : { ...host, untrusted: false });
    this.draw(event.unsent?.length ? { artifacts: event.unsent, displays: [], token: "" } : null);
    if (event.held) this.unwatch = host.withheld?.watch(event.held, this.draw.bind(this));
  }

  dispose(): void {
    this.unwatch?.();
    this.displays.clear();
  }

  private draw(whole: Whole | null): void {
    const { withheld, held = "", saved, artifacts, value } = this.event;
    this.displays.clear();
    const release = whole?.release;
    const isKept = saved === "all";
    // Without the kernel, the text that stood in for the result is not passed off as the result.
    const isLost = Boolean(held && !whole && !isKept);
    const own = isLost && !this.place ? artifacts.filter((each) => !standsIn(each, value)) : artifacts;
    const shown = (!isKept && whole?.artifacts) || own;
    // Only its kernel knows whether it was released later.
    const when = held && !whole ? " in this turn" : "";
    const line =
      release && release.state !== "withheld"
        ? label(RELEASED[release.state])
        : shown.some(({ payload }) => (payload as { marks?: [] } | null)?.marks?.length)
          ? label(`The marked cells were not sent to the model${when}.`)
          : label(`Not sent to the model${when}.`, ...withCodeSpans(withheld));
    // The panel cannot tell what a cell has kept of the same result.
    const where = this.host.inPanel ? "The panel is not saved." : SAVED[saved ?? "none"];
    // An earlier release saved pictures, and no word of that.
    if (held) line.firstElementChild?.append(" ", h("b", "", where));
    if (isLost) line.firstElementChild?.append(" Only the kernel that made it can show all of it.");
    const controls = [
      ...(whole?.token && !isKept ? this.keeper(held, whole.token) : []),
      ...(release && release.state !== "sent" ? [this.releaser(held, release)] : []),
    ];
    if (controls.length) line.append(h("span", "ca-controls", ...controls));
    const displays = (!isKept && whole?.displays) || ((this.event.displays ?? []) as unknown as Display[]);
    const drawn = this.place ? (drawArtifacts(this.place(shown)) ?? []) : drawArtifacts(shown);
    const hadFocus = this.element.querySelector(".ca-release") === document.activeElement;
    this.element.replaceChildren(
      line,
      ...(release?.problem ? [h("div", { class: "ca-caption", role: "alert" }, release.problem)] : []),
      ...(release?.text ? [disclosure("What the model will get", output(release.text))] : []),
      ...this.displays.among(drawn ?? (displays.length || !value || isLost ? [] : [output(value)]), displays),
    );
    if (!this.place && value && (drawn || displays.length || isLost))
      this.element.append(disclosure("What the model received", output(value)));
    if (hadFocus) this.element.querySelector<HTMLElement>(".ca-release")?.focus();
  }

  private keeper(key: string, token: string): HTMLElement[] {
    const keep = this.host.withheld?.keep;
    if (!keep) return [];
    const control = button("Keep in notebook", () => {
      control.disabled = true;
      control.textContent = WAITING;
      keep(key, token, this.element);
    });
    control.title = "Anyone who gets the notebook file will see this.";
    return [control];
  }

  private releaser(key: string, { state, token }: Release): HTMLElement {
    const send = state === "withheld";
    const choose = () => {
      control.textContent = WAITING;
      this.host.withheld?.send({ type: "release", key, token, send });
    };
    const control = button(send ? "Release to the model" : "Take back", choose, "ca-release");
    // A script in an output, which the model's code can display, could click it.
    const onclick = control.onclick;
    control.onclick = (event) => event.isTrusted && onclick?.call(control, event);
    if (send) control.title = "Its text goes with your next prompt, unchecked, and is noted in the audit.";
    return control;
  }
}

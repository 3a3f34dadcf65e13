/** Outputs that only Jupyter can draw, such as charts, in their places among a call's artifacts. */
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import type { Widget } from "@lumino/widgets";
import { h } from "../dom";
import { output } from "./artifact";

/** `after` is how many of the call's artifacts came before it. */
export interface Display {
  data: Record<string, never>;
  metadata?: Record<string, never>;
  after?: number;
}

export interface DisplayHost {
  rendermime?: IRenderMimeRegistry | undefined;
  /** The file may come from anyone, so a display is drawn as its text. */
  untrusted?: boolean;
}

const LATER = "This front end can draw this output only once it is saved.";

export class Displays {
  private readonly cleanups: (() => void)[] = [];

  constructor(private readonly host: DisplayHost) {}

  /** render/displays.py has the same order. */
  among(artifacts: Node[], displays: Display[]): Node[] {
    const placed = artifacts.map((node, at) => ({ node, at: at + 0.5 }));
    const drawn = displays.filter(({ data }) => Object.keys(data).length);
    placed.push(...drawn.map((each) => ({ node: this.draw(each), at: each.after ?? artifacts.length })));
    return placed.sort((a, b) => a.at - b.at).map(({ node }) => node);
  }

  clear(): void {
    for (const cleanup of this.cleanups.splice(0)) cleanup();
  }

  /** Approved code made it, so it is trusted as a cell's output is. */
  private draw({ data, metadata = {} }: Display): HTMLElement {
    const { rendermime, untrusted } = this.host;
    if (untrusted) return output(String(data["text/plain"] ?? "Trust the notebook to see this output."));
    const host = h("div", { class: "ca-rich", tabindex: "0" });
    const type = rendermime?.preferredMimeType(data, "any");
    if (!rendermime || !type) {
      const html = data["text/html"];
      const frame = html && h("iframe", { srcdoc: html, sandbox: "allow-scripts", title: "Output" });
      host.append(frame || output(data["text/plain"] ?? LATER));
      return host;
    }
    const renderer: IRenderMime.IRenderer = rendermime.createRenderer(type);
    // Every renderer inherits from this, and the turn's widget has no Lumino of its own.
    const lumino = renderer.constructor as unknown as typeof Widget;
    let width = 0;
    // A chart measures its place, so it waits until it has one, and is told when that changes.
    const placed = new ResizeObserver(() => {
      if (!host.clientWidth || host.clientWidth === width) return;
      if (width) renderer.update();
      else {
        lumino.attach(renderer, host);
        const model = rendermime.createModel({ data, metadata, trusted: true });
        renderer.renderModel(model).catch(() => host.replaceChildren("This output could not be drawn."));
      }
      width = host.clientWidth;
    });
    placed.observe(host);
    this.cleanups.push(() => {
      placed.disconnect();
      // Lumino refuses to detach a widget whose host has left the page.
      renderer.clearFlag(lumino.Flag.IsAttached);
      renderer.dispose();
    });
    return host;
  }
}

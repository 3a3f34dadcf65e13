/** Draws running work in its output, and what that output saved once the work is no longer running. */
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";
import { handOverFocus, LiveTurn } from "../components/live-turn";
import { button, h, parse } from "../dom";
import { installStyles } from "../styles";
import type { FromWork } from "./protocol";
import { keyOf, partOf, RUNNING_TYPE, running, type Work, watchers } from "./running";
import { MIME_TYPE, resultsOf } from "./withheld";

export const OFFLINE = "The connection to the kernel is lost. What is shown may be out of date.";

export class LiveView {
  private readonly offline = h("div", { class: "ca-banner ca-warning", role: "status" }, OFFLINE);
  private readonly body = h("div");
  readonly element = h("div", "ca-live", this.body, this.offline);
  private turn: LiveTurn | undefined;
  private table: HTMLElement | undefined;

  constructor(
    readonly work: Work,
    private readonly inPanel = false,
  ) {
    work.listeners.add(this.take);
    work.views.add(this.element);
    this.update();
    work.send({ type: "hello" });
  }

  update(): void {
    const { isConnected } = this.work.owner;
    this.element.classList.toggle("ca-offline", !isConnected);
    if (isConnected) this.offline.remove();
    else this.element.append(this.offline);
  }

  dispose(): void {
    handOverFocus(this.element);
    this.work.listeners.delete(this.take);
    this.work.views.delete(this.element);
    this.turn?.dispose();
    this.element.remove();
  }

  private readonly take = (message: FromWork): void => {
    const { work, inPanel } = this;
    const { panel } = work.owner;
    if (message.type === "team") this.team(message.html, message.can_stop);
    else if ("seq" in message && panel) {
      if (!this.turn) {
        this.turn = new LiveTurn((each) => work.send(each), {
          withheld: resultsOf(panel),
          rendermime: panel.content.rendermime,
          inPanel,
        });
        this.body.append(this.turn.element);
      }
      this.turn.take(message);
    }
  };

  /** The kernel has escaped all text in it. */
  private team(html: string, canStop: boolean): void {
    if (!this.table) {
      installStyles();
      this.table = h("div", "jp-RenderedHTMLCommon");
      const stop = button("Stop", () => this.work.send({ type: "stop" }));
      this.body.append(this.table);
      if (canStop) this.body.append(h("div", "ca ca-turn", h("div", "ca-activity", stop)));
    }
    this.table.replaceChildren(parse(html));
  }
}

class RunningOutput extends Panel implements IRenderMime.IRenderer {
  private model: IRenderMime.IMimeModel | undefined;
  private live: LiveView | undefined;
  private drawn: Work | undefined;

  constructor(private readonly registry: IRenderMimeRegistry) {
    super();
    watchers.add(this.follow);
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    if (!this.drawn || this.work !== this.drawn) await this.draw(model);
  }

  override dispose(): void {
    watchers.delete(this.follow);
    this.live?.dispose();
    super.dispose();
  }

  private get work(): Work | undefined {
    return running.get(keyOf(this.model?.data) ?? "");
  }

  private readonly follow = (): void => {
    if (this.model && this.work !== this.drawn) this.draw(this.model).catch(reportError);
    this.live?.update();
  };

  private async draw(model: IRenderMime.IMimeModel): Promise<void> {
    const { work } = this;
    this.live?.dispose();
    for (const widget of [...this.widgets]) widget.dispose();
    this.drawn = work;
    this.live = work && !partOf(model.data) ? new LiveView(work) : undefined;
    this.toggleClass("ca-covered", !!work && !this.live);
    if (this.live) return this.addWidget(new Widget({ node: h("div", "", this.live.element) }));
    if (work) return;
    // These renderers are all safe in a notebook that is not trusted.
    const type = [MIME_TYPE, "text/html"].find((each) => each in model.data) ?? "text/plain";
    const renderer = this.registry.createRenderer(type);
    this.addWidget(renderer);
    await renderer.renderModel(model);
  }
}

export function runningOutputs(registry: IRenderMimeRegistry): IRenderMime.IRendererFactory {
  return {
    safe: true,
    mimeTypes: [RUNNING_TYPE],
    // Ahead of a widget, which the output has for front ends that lack this extension.
    defaultRank: -20,
    createRenderer: () => new RunningOutput(registry),
  };
}

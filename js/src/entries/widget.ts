/** Connects a turn's view to the kernel, through anywidget. */
import { LiveTurn } from "../components/live-turn";
import { serveRows, takeRows } from "../components/paging";
import { WithheldResults } from "../components/withheld";
import { h } from "../dom";
import type { Message, View } from "./model";

export function render({ model, el }: View): () => void {
  const withheld = new WithheldResults((message) => model.send(message));
  const turn = new LiveTurn((message) => model.send(message), {
    withheld,
    rendermime: model.widget_manager?.rendermime,
  });
  // The next output is the turn as it is saved, for when this view has gone.
  const saved = `.${model.get("comm_id").replace("codeagent-turn-", "ca-under-")}`;
  const hiding = h("style", "", `${saved}, .jp-OutputArea-child:has(${saved}) { display: none }`);

  function receive(message: Message): void {
    try {
      if (message.type === "roll-call") model.send({ type: "hello" });
      if (message.type === "withheld") withheld.take(message);
      if (message.type === "rows") takeRows(message);
      if ("seq" in message) turn.take(message);
    } catch (error) {
      // JupyterLab would swallow it, and leave no trace of why the turn is not drawn.
      reportError(error);
    }
  }

  function leave(): void {
    model.off("msg:custom", receive);
    model.off("comm_live_update", kernelGone);
    status?.disconnect(crashed);
    turn.dispose();
    // JupyterLab holds on to a closed comm, and through it to this element, for the kernel's life.
    el.replaceChildren();
  }
  const kernelGone = () => turn.ended || leave();
  // ipywidgets tells of a restart that was asked for, and not of one after a crash.
  const status = model.widget_manager?.kernel?.statusChanged;
  const crashed = (_: unknown, now: string) => /restarting|dead/.test(now) && kernelGone();

  el.replaceChildren(hiding, turn.element);
  serveRows(turn.element, (request) => model.send(request));
  model.on("msg:custom", receive);
  model.on("comm_live_update", kernelGone);
  status?.connect(crashed);
  model.send({ type: "hello" });
  return () => {
    leave();
    if (!turn.ended) model.send({ type: "bye" });
  };
}

/** Connects a turn's view to the kernel, through anywidget. */
import { serveRows, takeRows } from "../components/paging";
import { Turn, type TurnHost } from "../components/turn";
import { WithheldResults } from "../components/withheld";
import type { Message, View } from "./model";

const ASK_AGAIN_MS = 1000;

export function render({ model, el }: View): () => void {
  const withheld = new WithheldResults((message) => model.send(message));
  const host: TurnHost = {
    withheld,
    rendermime: model.widget_manager?.rendermime,
    answer: (answer) => model.send({ type: "answer", ...answer }),
    stop: () => model.send({ type: "stop" }),
  };
  let turn = new Turn(host);
  let drawn = -1;
  let ended = false;
  let asked = performance.now();

  function draw(message: Message): void {
    if (message.type === "roll-call") model.send({ type: "hello" });
    if (message.type === "withheld") withheld.take(message);
    if (message.type === "rows") takeRows(message);
    if (!("seq" in message) || message.seq <= drawn) return;
    if (message.type === "state") {
      turn.dispose();
      turn = new Turn(host);
      el.replaceChildren(turn.element);
      asked = -Infinity;
    } else if (drawn < 0 || message.seq > drawn + 1) {
      // The server drops messages when they come too fast.
      if (performance.now() - asked > ASK_AGAIN_MS) {
        asked = performance.now();
        model.send({ type: "sync" });
      }
      return;
    }
    drawn = message.seq;
    ended ||= message.events.some(({ type }) => type === "end");
    turn.apply(message.events);
  }

  function receive(message: Message): void {
    try {
      draw(message);
    } catch (error) {
      // JupyterLab would swallow it, and leave no trace of why the turn is not drawn.
      reportError(error);
    }
  }

  el.replaceChildren(turn.element);
  serveRows(el, (request) => model.send(request));
  model.on("msg:custom", receive);
  model.send({ type: "hello" });
  return () => {
    model.off("msg:custom", receive);
    turn.dispose();
    // JupyterLab holds on to a closed comm, and through it to this element, for the kernel's life.
    el.replaceChildren();
    if (!ended) model.send({ type: "bye" });
  };
}

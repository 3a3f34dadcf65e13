/** A running turn, kept in step with the kernel's numbered batches of its events. */
import { h } from "../dom";
import type { TurnEvent } from "../events";
import type { Answer } from "./question";
import { Turn, type TurnHost } from "./turn";

export type Batch = { type: "state" | "events"; seq: number; events: TurnEvent[] };
export type FromView = { type: "hello" | "sync" | "stop" } | ({ type: "answer" } & Answer);

const ASK_AGAIN_MS = 1000;

/** Jupyter's shortcuts need the focus inside the notebook, and it would go with this element. */
export function handOverFocus(element: HTMLElement): void {
  if (element.matches(":focus-within"))
    element.parentElement?.closest<HTMLElement>(".jp-Cell, .ca-viewport")?.focus({ preventScroll: true });
}

export class LiveTurn {
  readonly element = h("div");
  ended = false;
  private readonly host: TurnHost;
  private turn: Turn;
  private drawn = -1;
  private asked = performance.now();

  constructor(
    private readonly send: (message: FromView) => void,
    host: Omit<TurnHost, "answer" | "stop">,
  ) {
    this.host = {
      ...host,
      answer: (answer) => send({ type: "answer", ...answer }),
      stop: () => send({ type: "stop" }),
    };
    this.turn = new Turn(this.host);
    this.element.append(this.turn.element);
  }

  take(batch: Batch): void {
    if (batch.seq <= this.drawn) return;
    if (batch.type === "state") {
      handOverFocus(this.element);
      this.turn.dispose();
      this.turn = new Turn(this.host);
      this.element.replaceChildren(this.turn.element);
      this.asked = -Infinity;
    } else if (this.drawn < 0 || batch.seq > this.drawn + 1) {
      // The server drops messages when they come too fast.
      if (performance.now() - this.asked > ASK_AGAIN_MS) {
        this.asked = performance.now();
        this.send({ type: "sync" });
      }
      return;
    }
    this.drawn = batch.seq;
    this.ended ||= batch.events.some(({ type }) => type === "end");
    this.turn.apply(batch.events);
    if (this.ended) handOverFocus(this.element);
  }

  dispose(): void {
    handOverFocus(this.element);
    this.turn.dispose();
    this.element.remove();
  }
}

/** The conversation's turns, kept in step with the kernel's list of them. */
import type { NotebookPanel } from "@jupyterlab/notebook";
import { Turn } from "../components/turn";
import { h } from "../dom";
import type { TurnEvent } from "../events";
import { offerInsertion } from "./insertion";
import { hasCode, keepButton } from "./keeping";
import type { Finished, Framing, Live, State, ToKernel } from "./protocol";
import { serveTables } from "./tables";
import { resultsOf } from "./withheld";

const FETCHED_AT_ONCE = 10;
const ASK_AGAIN_MS = 1000;

export function promptBubble(prompt: string, fromCell = false): HTMLElement {
  return h("div", "ca-prompt", fromCell && h("small", "", "From a cell"), h("div", { dir: "auto" }, prompt));
}

interface Exchange {
  element: HTMLElement;
  prompt: string;
  turn: Turn;
  seq: number;
  ended: boolean;
  /** Shown once the turn has ended, if it ran code. */
  offer?: HTMLElement;
  key: string;
}

export class Transcript {
  readonly element = h("div", "ca-exchanges");
  private readonly exchanges = new Map<string, Exchange>();
  private readonly observer: MutationObserver;
  private keys: string[] = [];
  private running: string | null = null;
  private asked = -Infinity;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly send: (message: ToKernel) => void,
    private readonly keep: (key: string) => void,
  ) {
    serveTables(this.element, panel.sessionContext);
    this.observer = offerInsertion(this.element, panel);
  }

  get prompts(): string[] {
    return this.keys.flatMap((key) => this.exchanges.get(key)?.prompt ?? []);
  }

  align({ keys, running }: Pick<State, "keys" | "running">): void {
    this.keys = running ? [...keys, running] : keys;
    this.running = running;
    const kept = new Set(this.keys);
    for (const key of this.exchanges.keys()) if (!kept.has(key)) this.remove(key);
    // Cells have been moved.
    for (const [i, element] of this.keys.flatMap((key) => this.exchanges.get(key)?.element ?? []).entries()) {
      if (this.element.children[i] !== element)
        this.element.insertBefore(element, this.element.children[i] ?? null);
    }
    this.fetch();
  }

  finished(turns: Finished[]): void {
    const wanted = turns.filter(({ key }) => this.lacks(key));
    for (const turn of wanted) {
      const exchange = this.draw(turn, turn.events);
      // A kernel that died left its last turn with no end.
      exchange.turn.finish();
      exchange.ended = true;
    }
    if (wanted.length) this.fetch();
  }

  live(message: Live): void {
    const { key, batch } = message;
    const exchange = this.exchanges.get(key);
    if (exchange && batch.seq <= exchange.seq) return;
    if (batch.type === "state") {
      this.asked = -Infinity;
      if (this.keys.includes(key)) this.draw(message, batch.events).seq = batch.seq;
    } else if (exchange && batch.seq === exchange.seq + 1) {
      exchange.seq = batch.seq;
      this.apply(exchange, batch.events);
    } else if (performance.now() - this.asked > ASK_AGAIN_MS) {
      // The server drops messages when they come too fast.
      this.asked = performance.now();
      this.send({ type: "sync" });
    }
  }

  dispose(): void {
    this.observer.disconnect();
    this.align({ keys: [], running: null });
  }

  private lacks(key: string): boolean {
    return key !== this.running && this.keys.includes(key) && !this.exchanges.get(key)?.ended;
  }

  /** Newest first and a few at a time, so that a long conversation opens at once and the page stays live. */
  private fetch(): void {
    const keys = this.keys.filter((key) => this.lacks(key)).slice(-FETCHED_AT_ONCE);
    if (keys.length) this.send({ type: "fetch", keys: keys.reverse() });
  }

  private draw({ key, prompt, from_cell }: Framing, events: TurnEvent[]): Exchange {
    const turn = new Turn({
      answer: (answer) => this.send({ type: "answer", ...answer }),
      stop: () => this.send({ type: "stop" }),
      withheld: resultsOf(this.panel),
      rendermime: this.panel.content.rendermime,
      inPanel: true,
    });
    const element = h("div", "ca-exchange", promptBubble(prompt, from_cell), turn.element);
    const exchange: Exchange = { key, element, prompt, turn, seq: 0, ended: false };
    this.apply(exchange, events);
    this.remove(key);
    this.exchanges.set(key, exchange);
    const next = this.keys.slice(this.keys.indexOf(key) + 1).find((each) => this.exchanges.has(each));
    this.element.insertBefore(element, this.exchanges.get(next ?? "")?.element ?? null);
    return exchange;
  }

  private apply(exchange: Exchange, events: TurnEvent[]): void {
    exchange.turn.apply(events);
    exchange.ended ||= events.some(({ type }) => type === "end");
    if (hasCode(events))
      exchange.offer ??= h(
        "div",
        { class: "ca-fix", style: "padding-left: 0" },
        keepButton(() => this.keep(exchange.key)),
      );
    // `%agent show` draws a turn's calls too, and is no turn.
    if (exchange.offer && exchange.ended && !/^(\/|%agent\s+)show\b/.test(exchange.prompt))
      exchange.turn.element.after(exchange.offer);
  }

  private remove(key: string): void {
    const exchange = this.exchanges.get(key);
    exchange?.turn.dispose();
    exchange?.element.remove();
    this.exchanges.delete(key);
  }
}

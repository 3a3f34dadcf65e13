import { installActions } from "../actions";
import { h } from "../dom";
import type { End, Note, Question, Started, TurnEvent } from "../events";
import { installStyles } from "../styles";
import { withCodeSpans } from "../text";
import { Activity } from "./activity";
import { disclosure } from "./artifact";
import { cited, wholeProse } from "./cited";
import { footer } from "./footer";
import { Prose } from "./prose";
import { type Answer, QuestionForm } from "./question";
import { ToolCard } from "./tool-card";
import { Values } from "./values";
import type { WithheldHost } from "./withheld";

/** All that a turn's view asks of whoever shows it. */
export interface TurnHost extends WithheldHost {
  answer(answer: Answer): void;
  stop(): void;
}

const DOING: Partial<Record<TurnEvent["type"], string>> = { text: "Writing…", reasoning: "Thinking…" };

/** One turn, drawn from its events. */
export class Turn {
  private readonly body = h("div", "ca-body");
  private readonly activity: Activity;
  private footer: HTMLElement = h("div");
  readonly element: HTMLElement;
  private readonly cards = new Map<string, ToolCard>();
  private readonly questions = new Map<string, QuestionForm>();
  private started: Started | undefined;
  private streaming: { type: string; prose: Prose; text: string } | undefined;
  private retractable: Element[] = [];
  private readonly values: Values[] = [];
  /** The values for the reply that comes next, and then that reply. */
  private filling: { values: Values; text: string; prose?: HTMLElement } | undefined;

  constructor(private readonly host: TurnHost) {
    installStyles();
    installActions();
    this.activity = new Activity(() => host.stop());
    const bottom = h("div", "ca-bottom", this.activity.element, this.footer);
    const classes = "ca ca-turn mathjax_ignore tex2jax_ignore";
    this.element = h("div", { class: classes, tabindex: "-1" }, this.body, bottom);
    // A click leaves the focus where it is, so that Shift+Enter goes on to run the user's next cell.
    this.element.onmousedown = (event) => {
      if ((event.target as Element).closest(".ca-question button, .ca-activity button"))
        event.preventDefault();
    };
  }

  apply(events: TurnEvent[]): void {
    for (const event of events) {
      this.draw(event);
      if (event.type === "status") this.activity.status(event);
      else if (this.questions.size) this.activity.show("Waiting for your answer", true);
      else this.activity.show(DOING[event.type] ?? "Working…");
    }
  }

  /** No more events will come, whether or not there was an `end`. */
  finish(): void {
    for (const id of [...this.questions.keys()]) this.answered(id, null);
    for (const card of this.cards.values()) card.close();
    this.activity.element.remove();
  }

  dispose(): void {
    this.activity.dispose();
    for (const each of [...this.cards.values(), ...this.values]) each.dispose();
  }

  private draw(event: TurnEvent): void {
    switch (event.type) {
      case "started":
        this.started = event;
        this.setFooter(footer(event));
        break;
      case "text":
      case "reasoning":
        if (event.type === "text" && this.filling && !this.filling.prose) this.fill(event.text);
        else this.stream(event.type, event.text);
        break;
      case "cited":
        this.cite(event.notes);
        break;
      case "retracted":
        for (const element of this.retractable) element.remove();
        this.endReply();
        break;
      case "usage":
        this.endReply();
        if (this.started) this.setFooter(footer(this.started, event.usage, event.context_left));
        break;
      case "notice":
        this.notice(event.text, event.level);
        break;
      case "question":
        this.ask(event);
        break;
      case "answered":
        this.answered(event.id, event.choice);
        break;
      case "tool_preview":
        this.card(event).preview(event);
        break;
      case "tool_started":
        this.cards.get(event.call_id)?.start(event.reason);
        break;
      case "delegated":
        this.cards.get(event.call_id)?.delegate(event.label);
        break;
      case "tool_output":
        this.cards.get(event.call_id)?.print(event.text, (this.started?.shield ?? "off") !== "off");
        break;
      case "tool_result":
        if (event.fills?.length) this.expect(new Values(event, this.host));
        else this.card(event).finish(event, this.host);
        break;
      case "stopping":
        this.activity.stillStopping();
        break;
      case "end":
        this.end(event);
        break;
      case "status":
        break;
      default:
        event satisfies never;
    }
  }

  private add(element: HTMLElement): void {
    this.streaming = this.filling = undefined;
    this.body.append(element);
  }

  private stream(type: "text" | "reasoning", text: string): void {
    if (this.streaming?.type !== type) {
      if (!text.trim()) return;
      const prose = new Prose();
      const element = type === "text" ? prose.element : disclosure("Reasoning", prose.element);
      this.add(element);
      this.retractable.push(element);
      this.streaming = { type, prose, text: "" };
    }
    this.streaming.text += text;
    this.streaming.prose.append(text);
  }

  private expect(values: Values): void {
    this.values.push(values);
    this.add(values.element);
    this.filling = { values, text: "" };
  }

  /** Under the Shield a reply arrives whole. */
  private fill(text: string): void {
    if (!this.filling) return;
    const prose = wholeProse(text);
    this.filling.values.placeIn(prose);
    this.filling.values.element.before(prose);
    Object.assign(this.filling, { text, prose });
  }

  private cite(notes: Note[]): void {
    if (this.filling?.prose) {
      const elements = cited(this.filling.text, notes);
      if (elements[0]) this.filling.values.placeIn(elements[0]);
      this.filling.prose.replaceWith(...elements);
      this.filling = undefined;
    }
    if (!this.streaming) return;
    const elements = cited(this.streaming.text, notes);
    this.streaming.prose.element.replaceWith(...elements);
    this.retractable.push(...elements);
    this.streaming = undefined;
  }

  private endReply(): void {
    this.streaming = this.filling = undefined;
    this.retractable = [];
  }

  private notice(text: string, level: string): void {
    this.add(h("div", `ca-notice ca-${level}`, ...withCodeSpans(text)));
  }

  private card({ call_id, name, parent = "" }: { call_id: string; name: string; parent?: string }): ToolCard {
    let card = this.cards.get(call_id);
    if (!card) {
      card = new ToolCard(name);
      card.element.dataset.call = call_id;
      this.cards.set(call_id, card);
      const around = this.cards.get(parent);
      if (around) around.nest(card);
      else this.add(card.element);
    }
    return card;
  }

  private ask(question: Question): void {
    const form = new QuestionForm(question, (answer) => this.host.answer(answer));
    this.questions.set(question.id, form);
    const card = question.approval && this.cards.get(question.id);
    if (card) card.ask(form.element);
    else this.add(form.element);
  }

  private answered(id: string, choice: string | null): void {
    const form = this.questions.get(id);
    this.questions.delete(id);
    if (form?.question.approval) {
      form.element.remove();
      this.cards.get(id)?.answered();
    } else form?.element.replaceWith(form.record(choice));
  }

  private end({ stop_reason, message, usage, context_left, seconds }: End): void {
    this.finish();
    if (message) this.notice(message, stop_reason === "error" ? "error" : "warning");
    if (this.started) this.setFooter(footer(this.started, usage, context_left, seconds));
    this.activity.element.remove();
  }

  private setFooter(element: HTMLElement): void {
    this.footer.replaceWith(element);
    this.footer = element;
  }
}

import { h, OWN_KEYS, parse } from "../dom";
import type { Artifact, ToolFinished, ToolPreview } from "../events";
import { markdown } from "../markdown/render";
import { counted, duration, visible, withCodeSpans } from "../text";
import { disclosure, drawArtifacts, output } from "./artifact";
import { codeBlock } from "./code";
import { type Display, Displays } from "./display";
import { LiveOutput } from "./live-output";
import { unsentLabel, type WithheldHost, WithheldView } from "./withheld";

const ENDINGS = { ok: "Done", error: "Failed", denied: "Denied", interrupted: "Stopped" };

/** The label of the fold that long plain text gets. Tables, plots, diffs and errors get none. */
function longText({ artifacts, displays, status }: ToolFinished, drawn: Node[]): string {
  const plain = artifacts.every(({ kind }) => kind === "text" || kind === "code");
  if (status !== "ok" || displays?.length || !plain) return "";
  const text = drawn.map((node) => ((node as Element).querySelector("pre") ?? node).textContent).join("\n");
  const lines = text.replace(/\n$/, "").split("\n").length;
  return text.length > 1500 || lines > 15 ? `Output: ${counted(lines, "line")}` : "";
}

/** One call: a line that unfolds to the code, then its question, output or result. */
export class ToolCard {
  private readonly subject = h("code", "ca-subject");
  private readonly state = h("small", "ca-state");
  private readonly call = h("div", "ca-call");
  private readonly fold: HTMLDetailsElement;
  private readonly result = h("div", "ca-result");
  readonly element: HTMLElement;
  private view: Artifact | undefined;
  private live: LiveOutput | undefined;
  private asking = false;
  private readonly title: HTMLElement;
  private readonly nested = h("div", "ca-nest");
  private around: ToolCard | undefined;
  private delegated = false;
  private withheld: WithheldView | undefined;
  private displays: Displays | undefined;

  constructor(private readonly name: string) {
    this.title = h("b", "", name === "Scratch" ? "Scratch work" : visible(name));
    const summary = h("summary", OWN_KEYS, this.title, " ", this.subject, " ", this.state);
    // What is being approved cannot be folded away.
    summary.onclick = () => !this.asking && !this.nested.querySelector(".ca-question");
    this.fold = h("details", "", summary, this.call);
    this.element = h("div", "ca-card", this.fold, this.result);
  }

  preview({ summary, view, arguments: given }: ToolPreview): void {
    this.view = view;
    this.subject.replaceChildren(visible(summary));
    // Only these two kinds show every character of a call.
    const drawn = view.kind === "code" || view.kind === "diff" ? drawArtifacts([view]) : undefined;
    const code = view.kind === "text" ? (view.payload as { text?: string } | null)?.text : undefined;
    const plain = code ? { code, language: "" } : { code: JSON.stringify(given, null, 2), language: "json" };
    this.call.replaceChildren(...(drawn ?? [codeBlock(plain)]));
    this.show("proposed", "Proposed");
  }

  ask(question: HTMLElement): void {
    this.asking = this.fold.open = true;
    for (let card = this.around; card; card = card.around) card.fold.open = true;
    this.element.append(question);
    this.show("asking", "Needs approval");
  }

  answered(): void {
    this.asking = false;
    this.show("proposed", "Proposed");
  }

  start(reason: string): void {
    if (reason) this.call.append(h("div", "ca-caption", ...withCodeSpans(reason)));
    this.show("running", "Running");
  }

  /** A subagent works inside this call, and its steps stay in view meanwhile. */
  delegate(label: string): void {
    this.delegated = this.name === "Agent";
    if (this.delegated) this.title.textContent = label;
    this.fold.open = true;
  }

  nest(card: ToolCard): void {
    card.around = this;
    if (!this.nested.parentNode) this.call.append(this.nested);
    this.nested.append(card.element);
  }

  print(text: string, shielded: boolean): void {
    if (!this.live) {
      this.live = new LiveOutput();
      this.result.append(...(shielded ? [unsentLabel("The Shield checks the result first.")] : []));
      this.result.append(this.live.element);
    }
    this.live.append(text);
  }

  finish(event: ToolFinished, host: WithheldHost): void {
    const { status, value, artifacts, withheld, seconds } = event;
    this.asking = false;
    // A subagent's steps are folded away, unless that would hide a plot or what the Shield withheld.
    this.fold.open = !!this.nested.querySelector(".ca-image, .ca-rich, .ca-unsent");
    this.show(status, ENDINGS[status] + (seconds >= 0.1 ? ` · ${duration(seconds)}` : ""));
    if (withheld) {
      this.withheld?.dispose();
      this.withheld = new WithheldView(event, host);
      this.result.replaceChildren(this.withheld.element);
      return;
    }
    const displays = (event.displays ?? []) as unknown as Display[];
    const isAllDisplays = displays.length && !artifacts.length;
    this.displays?.clear();
    this.displays = new Displays(host);
    const own = drawArtifacts(artifacts) ?? (value && !isAllDisplays ? [output(value)] : []);
    const drawn = this.displays.among(own, displays);
    if (this.delegated && status === "ok" && value) {
      this.result.replaceChildren(h("div", "ca-prose", parse(markdown.render(value, { notes: [] }))));
      return;
    }
    const shown = JSON.stringify(this.view?.payload);
    if (artifacts.some(({ payload }) => JSON.stringify(payload) === shown)) this.call.firstChild?.remove();
    this.result.replaceChildren();
    const label = longText(event, drawn);
    if (this.name === "Scratch") this.call.append(...drawn);
    else if (!label) this.result.append(...drawn);
    else this.result.appendChild(disclosure(label, ...drawn)).open = this.view?.kind === "code";
  }

  /** The turn is over, whether or not this call got a result. */
  close(): void {
    if (!((this.element.dataset.state ?? "") in ENDINGS)) this.show("interrupted", "Not finished");
  }

  dispose(): void {
    this.displays?.clear();
    this.withheld?.dispose();
  }

  private show(state: string, label: string): void {
    this.element.dataset.state = state;
    this.state.textContent = label;
  }
}

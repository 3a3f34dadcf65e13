import { button, h, OWN_KEYS } from "../dom";
import type { Option, Question } from "../events";
import { visible, withCodeSpans } from "../text";
import { takeCodeKeys } from "./editor";

export interface Answer {
  id: string;
  token: string;
  choice: string;
  text: string;
}

const RETRY_MS = 3000;
const CODE_KEYS = "Tab indents. Esc leaves the box.";
let details = 0;

function textBox(option: Option, submit: (text: string) => void): HTMLInputElement | HTMLTextAreaElement {
  const code = option.input === "code";
  const attributes = {
    class: "ca-input",
    "aria-label": option.placeholder || (code ? "Code" : option.label),
    placeholder: option.placeholder,
    autocomplete: "off",
    spellcheck: "false",
    ...OWN_KEYS,
  };
  const box = code
    ? h("textarea", { ...attributes, rows: String(Math.min(option.initial.split("\n").length + 1, 24)) })
    : h("input", { ...attributes, type: option.input === "secret" ? "password" : "text" });
  box.value = option.initial;
  if (box instanceof HTMLTextAreaElement) takeCodeKeys(box);
  box.onkeydown = (event) => {
    if (!code && event.key === "Enter" && !event.isComposing && !event.repeat) submit(box.value);
  };
  return box;
}

/** A box for each cell. `value` is the cells as they are now, in the form that `initial` has. */
function cellBoxes(option: Option): HTMLElement & { readonly value: string } {
  const cells: { cell_type: string; source: string }[] = JSON.parse(option.initial);
  const names = cells.map(({ cell_type }, i) => `${i + 1}. ${cell_type === "code" ? "Code" : "Markdown"}`);
  const boxes = cells.map(({ source }, i) => {
    const box = textBox({ ...option, input: "code", initial: source, placeholder: "Left out" }, () => {});
    box.setAttribute("aria-label", names[i] ?? "");
    return box;
  });
  const list = h(
    "div",
    "ca-row ca-cell-boxes",
    ...boxes.flatMap((box, i) => [h("div", "ca-detail", names[i]), box]),
  );
  list.focus = () => boxes[0]?.focus();
  const get = () => JSON.stringify(cells.map((cell, i) => ({ ...cell, source: boxes[i]?.value })));
  return Object.defineProperty(list, "value", { get }) as typeof list & { value: string };
}

/** An approval or any other question. It never takes the focus, so a stray key cannot answer it. */
export class QuestionForm {
  readonly element: HTMLFieldSetElement;
  private readonly choices = h("div", "ca-choices");

  constructor(
    readonly question: Question,
    private readonly send: (answer: Answer) => void,
  ) {
    const { title, text, options, approval } = question;
    const row = h("div", "ca-row");
    this.choices.append(row);
    const listed = !approval && options.some((option) => option.detail);
    for (const [i, option] of options.entries()) {
      const [control, ...beside] = this.controls(option, approval && i === 0);
      const detail = option.detail && h("div", "ca-detail", ...withCodeSpans(option.detail));
      if (detail) {
        detail.id = `ca-detail-${++details}`;
        control.setAttribute("aria-describedby", detail.id);
      }
      row.append(control, ...beside);
      if (listed) row.append(detail || h("div"));
      else if (detail) {
        detail.prepend(h("b", "", visible(`${option.label}: `)));
        this.choices.append(detail);
      }
    }
    row.classList.toggle("ca-listed", listed);
    this.element = h(
      "fieldset",
      { class: "ca-question", "aria-label": title },
      h("div", "ca-title-line", ...withCodeSpans(title)),
      text && h("div", "ca-asked", ...withCodeSpans(text)),
      this.choices,
    );
  }

  /** What stays in the transcript of a question that was not an approval. */
  record(choice: string | null): HTMLElement {
    const { title, text, options } = this.question;
    const chosen = options.find((option) => option.id === choice);
    const isLoneBox = chosen?.input && options.filter((option) => option.input).length === 1;
    const label = isLoneBox ? "You typed an answer" : (chosen?.label ?? "No answer");
    const asked = withCodeSpans(`${title}${text ? `\n${text}` : ""}\n`);
    return h("div", "ca-notice", ...asked, h("b", "", visible(label)));
  }

  private controls(option: Option, primary: boolean): [HTMLElement, ...HTMLElement[]] {
    const answer = (text = "") => this.answer(option, text);
    if (this.question.approval && option.id === "deny" && option.input) {
      const reason = textBox(option, answer);
      return [button(option.label, () => answer(reason.value)), reason];
    }
    // A step of the set-up form asks for one line, so its box is there from the start.
    const { options } = this.question;
    const boxes = options.filter(({ input }) => input);
    if (option.input && boxes.length === 1 && option === options[0] && options.at(-1)?.id === "cancel") {
      const box = textBox(option, answer);
      box.setAttribute("aria-label", option.label);
      return [box, button("Send", () => answer(box.value), "ca-primary")];
    }
    const control = button(
      "",
      option.input ? () => this.open(option, control) : answer,
      primary ? "ca-primary" : "",
    );
    control.append(visible(option.label));
    return [control];
  }

  /** The other choices go away meanwhile: beside edited code, "Allow" would run the original. */
  private open(option: Option, opener: HTMLElement): void {
    const box =
      option.input === "cells" ? cellBoxes(option) : textBox(option, (text) => this.answer(option, text));
    const close = () => {
      editor.replaceWith(this.choices);
      opener.focus();
    };
    const editing = this.question.approval && option.id === "edit";
    const send = button(
      editing ? "Allow edited code" : "Send",
      () => this.answer(option, box.value),
      "ca-primary",
    );
    const detail = withCodeSpans(option.detail && `: ${option.detail}`);
    const label = !editing && h("div", "ca-detail", h("b", "", visible(option.label)), ...detail);
    const editor = h("div", "ca-choices", label, h("div", "ca-row", box, send, button("Cancel", close)));
    const areas = [...editor.querySelectorAll("textarea")];
    // Tab goes on from here to the buttons.
    const keys = h("div", { class: "ca-detail ca-keys", tabindex: "-1", ...OWN_KEYS }, CODE_KEYS);
    if (areas.length) box.after(keys);
    const before = box.value;
    editor.oninput = () => {
      send.disabled = editing && areas.length > 0 && areas.every(({ value }) => !value.trim());
      keys.textContent = send.disabled
        ? "There is nothing to run. To refuse it, Cancel and then Deny."
        : CODE_KEYS;
    };
    editor.onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.stopPropagation();
      // Only Cancel throws an edit away.
      if (!areas.length || box.value === before) close();
      else keys.focus();
    };
    this.choices.replaceWith(editor);
    box.focus();
  }

  private answer(option: Option, text: string): void {
    const { element, question } = this;
    // Tab then goes on from this turn, and no button is left holding the focus.
    if (element.matches(":focus-within"))
      element.closest<HTMLElement>(".ca-turn")?.focus({ preventScroll: true });
    element.disabled = true;
    // If the answer is lost on the way, the question is still here and can be answered again.
    setTimeout(() => element.removeAttribute("disabled"), RETRY_MS);
    this.send({ id: question.id, token: question.token, choice: option.id, text });
  }
}

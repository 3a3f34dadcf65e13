/** The list that opens for `/` and `@`. The focus stays in the text box. */
import { h } from "../dom";
import type { Suggestion } from "./protocol";

const MOST_SHOWN = 50;
let lists = 0;

export interface Sources {
  commands(): Suggestion[];
  cells(): Suggestion[];
  /** The answer comes to `Completer.found`, unless the kernel is busy. */
  askForMentions(prefix: string): void;
}

/** What is being completed: a command with its first argument, or a mention. */
function wordBefore(text: string, cells: () => Suggestion[]): string | undefined {
  const word = /^\/[\w:-]*(?: [\w-]*)?$/.exec(text) ?? /(?<![\w.@])@(?:"[^"\n]*|[^\s@"]*)$/.exec(text);
  if (word) return word[0];
  // The search for a cell takes several words, until one has been chosen.
  const [search, first = ""] = /(?<![\w.@])(@cell:[\w-]*)[^\n@]*$/.exec(text) ?? [];
  return search && !cells().some((cell) => first.startsWith(cell.text)) ? search : undefined;
}

const bare = (mention: string) => mention.replace(/^@"?/, "");

export class Completer {
  readonly element = h("div", {
    id: `ca-completions-${++lists}`,
    class: "ca-completions",
    role: "listbox",
    "aria-label": "Completions",
    tabindex: "-1",
  });
  private word: string | undefined;
  private mentions: Suggestion[] = [];
  private items: Suggestion[] = [];
  private chosen = 0;

  constructor(
    private readonly box: HTMLTextAreaElement,
    private readonly sources: Sources,
  ) {
    box.setAttribute("aria-autocomplete", "list");
    box.setAttribute("aria-controls", this.element.id);
    box.addEventListener("input", () => this.update());
    for (const type of ["blur", "click"]) box.addEventListener(type, () => this.close());
    this.element.onmousedown = (event) => event.preventDefault();
    this.close();
  }

  found(prefix: string, mentions: Suggestion[]): void {
    if (!this.word?.startsWith("@") || bare(this.word) !== prefix) return;
    this.mentions = mentions;
    this.list(this.word);
  }

  /** Whether the key was the list's. */
  takes({ key, shiftKey }: KeyboardEvent): boolean {
    const item = this.items[this.chosen];
    if (!item || shiftKey) return false;
    if (key === "ArrowDown" || key === "ArrowUp") {
      this.choose((this.chosen + (key === "ArrowUp" ? -1 : 1) + this.items.length) % this.items.length);
    } else if (key === "Tab" || (key === "Enter" && item.text !== this.word)) {
      this.accept(item);
    } else {
      if (["Escape", "Enter", "ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) this.close();
      return key === "Escape";
    }
    return true;
  }

  close(): void {
    this.word = undefined;
    this.mentions = [];
    this.show([]);
  }

  private update(): void {
    this.word = wordBefore(this.box.value.slice(0, this.box.selectionStart), () => this.sources.cells());
    if (this.word === undefined) this.close();
    else this.list(this.word);
    if (this.word?.startsWith("@")) this.sources.askForMentions(bare(this.word));
  }

  private list(word: string): void {
    const typed = bare(word).toLowerCase();
    const starts = ({ text }: Suggestion) => bare(text).toLowerCase().startsWith(typed);
    let items: Suggestion[];
    if (word.startsWith("/")) {
      // A bare `/mode` is a command too, so its values wait for a first letter or a space.
      items = this.sources.commands().filter((item) => item.text.includes(" ") === word.includes(" "));
      items = items.filter(starts);
    } else {
      const inSource = typed.startsWith("cell:") ? typed.slice("cell:".length) : undefined;
      const holds = ({ detail }: Suggestion) =>
        inSource?.split(" ").every((part) => detail.toLowerCase().includes(part));
      const cells = this.sources.cells().filter((cell) => starts(cell) || holds(cell));
      items = [...this.mentions.filter(starts), ...cells];
    }
    this.show(items.sort((a, b) => +(b.text === word) - +(a.text === word)).slice(0, MOST_SHOWN));
  }

  private show(items: Suggestion[]): void {
    this.items = items;
    this.element.hidden = !items.length;
    const options = items.map((item, i) => {
      const attributes = { id: `${this.element.id}-${i}`, role: "option" };
      const option = h("div", attributes, h("span", "", item.text), " ", h("small", "", item.detail));
      option.onclick = () => this.accept(item);
      return option;
    });
    this.element.replaceChildren(...options);
    this.choose(0);
  }

  private choose(index: number): void {
    this.chosen = index;
    for (const [i, option] of [...this.element.children].entries()) option.ariaSelected = String(i === index);
    const option = this.element.children[index];
    if (option) this.box.setAttribute("aria-activedescendant", option.id);
    else this.box.removeAttribute("aria-activedescendant");
    option?.scrollIntoView({ block: "nearest" });
  }

  private accept({ text }: Suggestion): void {
    const { box } = this;
    const end = box.selectionStart;
    const folder = text.endsWith("/");
    box.setRangeText(folder ? text : `${text} `, end - (this.word?.length ?? 0), end, "end");
    box.dispatchEvent(new Event("input"));
    if (!folder) this.close();
  }
}

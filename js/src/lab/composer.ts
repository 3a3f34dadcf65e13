/** The text box, with its history, completions and attachments. */
import { fileUploadIcon } from "@jupyterlab/ui-components";
import { button, h } from "../dom";
import { Attachments } from "./attachments";
import { Completer, type Sources } from "./completer";
import { iconButton, sendIcon } from "./icons";

export interface Draft {
  text: string;
  files: File[];
}

export interface ComposerHost extends Sources {
  submit(draft: Draft): void;
  stop(): void;
  leave(): void;
  changed(): void;
  history(): string[];
}

// Safari ends a composition before it sends the key that ended it, and marks that key so.
const COMPOSING = 229;

export class Composer {
  private readonly box = h("textarea", {
    "aria-label": "Message the agent",
    placeholder: "Ask about your data or notebook",
    rows: "2",
    dir: "auto",
  });
  readonly completer: Completer;
  readonly attachments = new Attachments(() => this.host.changed());
  private readonly send = iconButton(sendIcon, "Send message", () => this.submit());
  private readonly stop: HTMLButtonElement;
  private readonly mirror = h("div", "ca-grower", this.box);
  readonly element: HTMLElement;
  private readonly sent: string[] = [];
  private browsing: { entries: string[]; at: number } | undefined;

  constructor(private readonly host: ComposerHost) {
    const { box } = this;
    this.completer = new Completer(box, host);
    this.stop = button("Stop", () => {
      this.focus();
      host.stop();
    });
    this.running = false;
    const chooser = h("input", { type: "file", multiple: "multiple", hidden: "hidden" });
    chooser.onchange = () => {
      this.attachments.add([...(chooser.files ?? [])]);
      chooser.value = "";
    };
    const attach = iconButton(fileUploadIcon, "Attach files", () => chooser.click());
    this.send.classList.add("ca-send");
    const row = h("div", "ca-composer-row", attach, chooser, this.stop, this.send);
    this.element = h(
      "div",
      "ca-composer",
      this.completer.element,
      this.attachments.element,
      this.mirror,
      row,
    );
    box.onkeydown = (event) => this.key(event);
    box.oninput = () => {
      this.browsing = undefined;
      this.changed();
    };
    box.onpaste = (event) => {
      const data = event.clipboardData;
      // Cells copied from a spreadsheet come as a picture too, and the text is what was meant.
      if (!data?.files.length || (data.types.includes("text/html") && data.getData("text/plain"))) return;
      event.preventDefault();
      this.attachments.add([...data.files]);
    };
  }

  get text(): string {
    return this.box.value;
  }

  set text(text: string) {
    this.box.value = text;
    this.changed();
  }

  set running(running: boolean) {
    if (!running && this.stop.matches(":focus")) this.focus();
    this.stop.hidden = !running;
  }

  focus(): void {
    this.box.focus();
  }

  /** Put messages that were not sent back, ahead of what has been typed since. */
  restore(drafts: Draft[]): void {
    this.text = [...drafts.map(({ text }) => text), this.text].filter(Boolean).join("\n\n");
    this.attachments.add(drafts.flatMap(({ files }) => files));
  }

  private changed(): void {
    this.mirror.dataset.text = this.text;
    this.host.changed();
  }

  private key(event: KeyboardEvent): void {
    if (event.isComposing || event.keyCode === COMPOSING) return;
    if (this.completer.takes(event) || this.takes(event)) {
      event.preventDefault();
      event.stopPropagation();
    }
  }

  private takes({ key, shiftKey, altKey }: KeyboardEvent): boolean {
    if (shiftKey || altKey) return false;
    if (key === "ArrowUp" || key === "ArrowDown") return this.recall(key === "ArrowUp" ? -1 : 1);
    if (key === "Enter") this.submit();
    else if (key === "Escape") this.host.leave();
    return key === "Enter" || key === "Escape";
  }

  /** Up from the very start goes back in history. What was being typed is its last entry. */
  private recall(step: number): boolean {
    if (!this.browsing) {
      if (step > 0 || this.box.selectionEnd > 0) return false;
      const newestFirst = new Set([...this.host.history(), ...this.sent].reverse());
      const entries = [...[...newestFirst].reverse(), this.text];
      this.browsing = { entries, at: entries.length - 1 };
    }
    const { browsing } = this;
    const entry = browsing.entries[browsing.at + step];
    if (entry !== undefined) {
      browsing.at += step;
      this.text = entry;
    }
    if (browsing.at === browsing.entries.length - 1) this.browsing = undefined;
    return entry !== undefined;
  }

  private submit(): void {
    const text = this.text.trim();
    this.focus();
    if (!text && !this.attachments.files.length) return;
    if (text) this.sent.push(text);
    this.browsing = undefined;
    this.completer.close();
    this.text = "";
    // A command takes no files, so they stay for the next message.
    const [, name] = /^(?:\/|%agent\s+)([\w:-]+)(?:\s|$)/.exec(text) ?? [];
    const known = this.host.commands();
    const isCommand = name && known.length && !known.some((each) => each.skill && each.text === `/${name}`);
    this.host.submit({ text, files: isCommand ? [] : this.attachments.take() });
  }
}

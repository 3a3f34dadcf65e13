/** One notebook's conversation: what the panel shows for it, and the sending of its messages. */
import type { NotebookPanel } from "@jupyterlab/notebook";
import { h } from "../dom";
import { withCodeSpans } from "../text";
import { upload } from "./attachments";
import { Banner, type Remark } from "./banner";
import { Composer, type Draft } from "./composer";
import { shortIds } from "./document";
import { draftKey, keepFiles, keptFiles } from "./drafts";
import { acceptDrops } from "./drops";
import { Header, when } from "./header";
import { type Failure, Link } from "./link";
import { OFFLINE } from "./live";
import { Outbox } from "./outbox";
import type { FromKernel, State, Suggestion } from "./protocol";
import { Scroller } from "./scroller";
import { Transcript } from "./transcript";

// Our own messages make the kernel busy for a moment.
const BUSY_AFTER_MS = 700;
const WELCOME = [
  "Ask about the variables in this kernel, or have the agent edit and run cells.",
  "`@` attaches a variable, file or cell, and `/` lists the commands. `%%agent` cells share this conversation.",
];

export class Conversation {
  readonly element: HTMLElement;
  readonly link: Link;
  readonly composer: Composer;
  private readonly header: Header;
  private readonly transcript: Transcript;
  private readonly outbox: Outbox;
  private readonly scroller: Scroller;
  private readonly banner = new Banner();
  private readonly strays = h("div", "ca-strays");
  private readonly welcome = h(
    "div",
    "ca-welcome",
    ...WELCOME.map((line) => h("p", "", ...withCodeSpans(line))),
  );
  private state: State | undefined;
  private failure: Failure | undefined;
  private visible = false;
  private loading: Promise<boolean> | undefined;
  private sending = false;
  private storedFiles: File[] = [];
  private request = "";
  private sent: string | undefined;
  private busy = false;
  private busyTimer: number | undefined;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly chooseKernel: () => void,
  ) {
    const { sessionContext: session, context } = panel;
    this.link = new Link(session, (message) => this.receive(message));
    this.transcript = new Transcript(
      panel,
      (message) => this.link.send(message),
      (key) => {
        const number = this.state?.numbers[key];
        if (number) this.submitOnce(`/keep ${number}`);
      },
    );
    this.header = new Header({
      command: (text) => this.submit({ text, files: [] }),
      askForSessions: () => this.link.send({ type: "sessions" }),
    });
    this.composer = new Composer({
      submit: (draft) => this.submit(draft),
      stop: () => {
        this.link.send({ type: "stop" });
        this.outbox.recall(false);
      },
      leave: () => panel.activate(),
      changed: () => this.keepDraft(),
      history: () => this.transcript.prompts,
      commands: () => this.state?.commands ?? [],
      cells: () => this.cells(),
      askForMentions: (prefix) => this.state && this.link.send({ type: "mentions", prefix }),
    });
    this.outbox = new Outbox(
      (drafts) => this.composer.restore(drafts),
      () => this.keepDraft(),
    );
    this.scroller = new Scroller(
      h("div", "", this.welcome, this.transcript.element, this.strays, this.outbox.element),
    );
    const parts = [this.header, this.scroller, this.banner, this.composer].map(({ element }) => element);
    this.element = h("div", "ca-conversation", ...parts);
    acceptDrops(this.element, this.composer, () => context.path);
    this.composer.text = sessionStorage.getItem(this.draftKey) ?? "";
    keptFiles(context.path).then((files) => {
      if (!this.storedFiles.length) this.storedFiles = files;
      if (files.length) this.composer.attachments.add(files);
    }, reportError);

    panel.title.changed.connect(() => this.update());
    session.kernelChanged.connect(() => this.forget());
    session.connectionStatusChanged.connect((_, status) =>
      status === "connected" ? this.refresh() : this.update(),
    );
    session.statusChanged.connect((_, status) => {
      if (status === "busy") this.busyTimer ??= setTimeout(() => this.setBusy(true), BUSY_AFTER_MS);
      else if (/restarting|dead/.test(status)) this.forget();
      else this.setBusy(false);
    });
    // Jupyter's interrupt stops everything, as it drops the cells that are queued.
    session.iopubMessage.connect((_, { header, content }) => {
      const { ename } = content as Partial<Failure>;
      if (header.msg_type === "error" && (ename === "KeyboardInterrupt" || ename === "Stopped"))
        this.outbox.recall(false);
    });
    panel.disposed.connect(() => this.dispose());
  }

  /** Nothing is run in the kernel until the panel shows this conversation. */
  setVisible(visible: boolean): void {
    this.visible = visible;
    this.element.hidden = !visible;
    if (visible) this.refresh();
  }

  /** Ask again for what a cell may have changed: the model, the mode, the Shield. */
  refresh(): void {
    if (this.state && this.visible) this.link.hello(true);
    this.update();
  }

  submit(draft: Draft): void {
    this.failure = undefined;
    this.outbox.add(draft);
    this.scroller.follow();
    this.update();
  }

  /** For a button: a second click does not ask again for what is waiting or running. */
  submitOnce(text: string): void {
    const running = this.state?.running ? this.transcript.prompts.at(-1) : undefined;
    if (text !== running && text !== this.sent && !this.outbox.drafts.some((draft) => draft.text === text))
      this.submit({ text, files: [] });
  }

  showStray(element: HTMLElement): void {
    this.strays.append(element);
    this.scroller.follow();
  }

  private get draftKey(): string {
    return draftKey(this.panel.context.path);
  }

  private keepDraft(): void {
    const text = [...this.outbox.drafts.map((draft) => draft.text), this.composer.text].filter(Boolean);
    const files = [...this.outbox.drafts, this.composer.attachments].flatMap((each) => each.files);
    const isStored =
      files.length === this.storedFiles.length && files.every((f) => this.storedFiles.includes(f));
    this.storedFiles = files;
    try {
      if (!isStored) keepFiles(this.panel.context.path, files);
      if (text.length) sessionStorage.setItem(this.draftKey, text.join("\n\n"));
      else sessionStorage.removeItem(this.draftKey);
    } catch {
      // A draft too big for the browser's store is still in the box.
    }
  }

  private cells(): Suggestion[] {
    const cells = [...(this.panel.model?.cells ?? [])];
    return shortIds(cells).map((id, i) => ({
      text: `@cell:${id}`,
      detail: `${i + 1}: ${cells[i]?.sharedModel.getSource().trim().split("\n", 1)[0]?.slice(0, 80)}`,
    }));
  }

  private receive(message: FromKernel): void {
    const events = message.type === "live" ? message.batch.events : [];
    if (events.some((event) => event.type === "end" && event.stop_reason === "interrupted"))
      this.outbox.recall(false);
    if (message.type === "state") {
      if (!this.state && !this.visible && !this.sending) return;
      this.state = message;
      this.failure = undefined;
      if (message.running && message.running === this.request) this.outbox.begun();
      this.header.show(message.facts);
      this.transcript.align(message);
      this.update();
    } else if (!this.state) return;
    else if (message.type === "live") this.transcript.live(message);
    else if (message.type === "turns") this.transcript.finished(message.turns);
    else if (message.type === "mentions") this.composer.completer.found(message.prefix, message.items);
    else if (message.type === "sessions") this.header.list(message.sessions);
  }

  private setBusy(busy: boolean): void {
    clearTimeout(this.busyTimer);
    this.busyTimer = undefined;
    this.busy = busy;
    this.update();
  }

  /** The kernel restarted, or is another. */
  private forget(): void {
    this.state = this.failure = undefined;
    this.header.show(null);
    this.transcript.align({ keys: [], running: null });
    this.outbox.recall(true);
    this.setBusy(false);
  }

  /** Show where things stand, and take the next step if there is one. */
  private update(): void {
    if (this.panel.isDisposed) return;
    const { kernel } = this.link;
    const obstacle = this.obstacle();
    const running = Boolean(this.state?.running);
    if (obstacle && !this.sending) this.outbox.recall(true);
    else if (kernel && !this.sending && !/restarting/.test(kernel.status)) {
      if (this.outbox.drafts.length && !running && kernel.status !== "busy") this.dispatch();
      else if (this.visible && !this.state) this.load();
    }
    this.header.notebook = this.panel.title.label;
    this.composer.running = running;
    this.welcome.hidden = running || Boolean(this.state?.keys.length) || this.outbox.drafts.length > 0;
    const offline = running && kernel?.connectionStatus !== "connected";
    this.transcript.element.classList.toggle("ca-offline", offline);
    this.banner.show(
      obstacle ?? (offline ? { text: OFFLINE, warning: true } : running ? undefined : this.remark()),
    );
  }

  private obstacle(): Remark | undefined {
    const { link, failure } = this;
    const choose: Remark = { text: "", warning: true, action: ["Select kernel", this.chooseKernel] };
    if (!link.kernel) {
      if (/initializing|starting/.test(this.panel.sessionContext.kernelDisplayStatus)) return undefined;
      return { ...choose, text: "This notebook has no kernel, and the agent runs in one." };
    }
    if (!link.isPython) {
      return { ...choose, text: `The agent needs a Python kernel, and this one runs ${link.language}.` };
    }
    if (!failure) return undefined;
    const text = /^No module named .codeagent_jupyter.$/.test(failure.evalue)
      ? "This kernel's Python does not have the agent. In a cell, run `%pip install` with the path of its clone or wheel."
      : `The agent could not start. ${failure.ename}: ${failure.evalue}`;
    const retry = () => {
      this.failure = undefined;
      this.update();
    };
    return { text, warning: true, action: ["Try again", retry] };
  }

  private remark(): Remark | undefined {
    const { kernel } = this.link;
    if (kernel?.connectionStatus !== "connected") return { text: "Connecting to the kernel…" };
    if (this.busy) return { text: "The kernel is busy. Messages wait until it is free." };
    const session = this.state?.resumable;
    if (!session || this.outbox.drafts.length) return undefined;
    return {
      text: `This notebook has an earlier conversation (${when(session)}): “${session.prompt}”`,
      action: ["Resume", () => this.submitOnce("/resume")],
    };
  }

  private load(): Promise<boolean> {
    this.loading ??= this.link
      .load()
      .then(
        (failure) => {
          this.failure = failure;
          if (failure) this.update();
          return !failure;
        },
        () => false,
      )
      .finally(() => {
        this.loading = undefined;
      });
    return this.loading;
  }

  private async dispatch(): Promise<void> {
    this.sending = true;
    const draft = this.outbox.next();
    this.sent = draft?.text;
    let again = false;
    try {
      // Every time, since another page may have restarted the kernel.
      if (draft && (await this.load())) again = await this.run(draft);
    } catch (error) {
      if (error instanceof DOMException) {
        this.outbox.recall(true);
        this.composer.attachments.refuse("A file could not be read. A folder cannot be attached.");
      }
    }
    this.sending = false;
    this.sent = undefined;
    if (!again && draft && this.outbox.drafts[0] === draft) this.outbox.recall(true);
    this.update();
  }

  /** Whether it has to be sent again, because a cell ahead of it failed. */
  private async run({ text, files }: Draft): Promise<boolean> {
    const uploaded = [];
    for (const file of files) uploaded.push(await upload(file, (message) => this.link.send(message)));
    const future = this.link.run(text, uploaded);
    this.request = future.msg.header.msg_id;
    const content = (await future.done).content as { status: string } & Failure;
    if (content.status === "error") this.failure = content;
    if (content.status === "ok" && this.outbox.drafts[0]?.files === files) this.outbox.begun();
    return content.status.startsWith("abort");
  }

  private dispose(): void {
    clearTimeout(this.busyTimer);
    this.transcript.dispose();
    this.scroller.dispose();
    this.element.remove();
  }
}

/** The turns and teams that are under way in each notebook's kernel. The other end is `Work` in comms.py. */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { isCode } from "./document";
import { Link, TAB } from "./link";
import type { FromKernel, FromWork, Listed, ToWork } from "./protocol";

export const RUNNING_TYPE = "application/vnd.codeagent.running+json";
// The kernel lists its work every second.
export const SILENT_MS = 5000;

export function keyOf(data: unknown): string | undefined {
  const key = (data as Record<string, { key?: unknown } | undefined> | undefined)?.[RUNNING_TYPE]?.key;
  return typeof key === "string" ? key : undefined;
}

/** A long turn is saved in several outputs while it runs. Part 0 draws it live, and the others nothing. */
export function partOf(data: unknown): number {
  return Number((data as Record<string, { part?: unknown }> | undefined)?.[RUNNING_TYPE]?.part) || 0;
}

/** Which of the cell's outputs is this part of this work, or -1. */
export function placeOf(key: string, { outputs }: ICodeCellModel, part = 0): number {
  for (let i = 0; i < outputs.length; i++) {
    const { data } = outputs.get(i);
    if (keyOf(data) === key && partOf(data) === part) return i;
  }
  return -1;
}

export class Work {
  question: Listed["question"] = null;
  readonly listeners = new Set<(message: FromWork) => void>();
  /** Where it is drawn. */
  readonly views = new Set<HTMLElement>();

  constructor(
    readonly key: string,
    readonly inPanel: boolean,
    /** Lab gives a cell's outputs only to the page that ran it. */
    readonly isOrphan: boolean,
    readonly owner: Running,
  ) {}

  get cell(): ICodeCellModel | undefined {
    return [...this.owner.context.model.cells].filter(isCode).find((cell) => placeOf(this.key, cell) >= 0);
  }

  send(message: ToWork): void {
    const notebook = this.owner.context.sessionContext.session?.id ?? "";
    this.owner.link.send({ type: "work", key: this.key, notebook, tab: TAB, message });
  }
}

/** By key, across all notebooks. */
export const running = new Map<string, Work>();
/** Each is called whenever work begins, ends, asks or is answered, and when a connection is lost or back. */
export const watchers = new Set<() => void>();

function changed(): void {
  for (const watcher of [...watchers]) watcher();
}

class Running {
  readonly link: Link;
  readonly panels = new Set<NotebookPanel>();
  private heard = 0;

  constructor(readonly context: NotebookPanel["context"]) {
    const session = context.sessionContext;
    this.link = new Link(session, (message) => this.receive(message));
    // A kernel that has never heard from this page tells of its work only in the output.
    session.iopubMessage.connect((_, { header, parent_header: parent, content }) => {
      const key = header.msg_type === "display_data" && keyOf((content as { data?: unknown }).data);
      if (!key || running.has(key) || !("session" in parent) || parent.session !== this.client) return;
      this.heard = performance.now();
      running.set(key, new Work(key, false, false, this));
      running.get(key)?.send({ type: "hello" });
      changed();
    });
    session.kernelChanged.connect(() => this.keep([]));
    session.statusChanged.connect((_, status) => /starting|dead/.test(status) && this.keep([]));
    session.connectionStatusChanged.connect(() => {
      this.heard = performance.now();
      changed();
    });
    // Another page restarted the kernel, or the last list was dropped.
    const timer = setInterval(() => {
      const isFree = this.isConnected && this.link.kernel?.status === "idle";
      if (isFree && this.work.length && performance.now() - this.heard > SILENT_MS) this.keep([]);
    }, SILENT_MS);
    context.disposed.connect(() => {
      clearInterval(timer);
      this.keep([]);
    });
  }

  /** A notebook can be open in several views. */
  get panel(): NotebookPanel | undefined {
    return [...this.panels].find(({ isVisible }) => isVisible) ?? [...this.panels][0];
  }

  get isConnected(): boolean {
    return this.link.kernel?.connectionStatus === "connected";
  }

  private get client(): string | undefined {
    return this.link.kernel?.clientId;
  }

  private get work(): Work[] {
    return [...running.values()].filter(({ owner }) => owner === this);
  }

  private receive(message: FromKernel): void {
    if (message.type === "running") {
      this.link.sendWaiting();
      this.keep(message.work);
    }
    const work = message.type === "work" ? running.get(message.key) : undefined;
    if (message.type === "work" && work?.owner === this)
      for (const listener of [...work.listeners]) listener(message.message);
  }

  private keep(listed: Listed[]): void {
    this.heard = performance.now();
    const summary = () => this.work.map(({ key, question }) => key + question?.id).join();
    const before = summary();
    for (const { key } of this.work) if (!listed.some((each) => each.key === key)) running.delete(key);
    for (const { key, notebook, client, in_panel, question } of listed) {
      // Two notebooks can share a kernel.
      const isOurs = notebook ? notebook === this.context.sessionContext.session?.id : in_panel;
      if (isOurs && !running.has(key))
        running.set(key, new Work(key, in_panel, client !== this.client, this));
      const work = running.get(key);
      if (work?.owner === this) work.question = question;
    }
    if (summary() !== before) changed();
  }
}

const notebooks = new WeakMap<NotebookPanel["context"], Running>();

export function watchRunning(panel: NotebookPanel): void {
  const each = notebooks.get(panel.context) ?? new Running(panel.context);
  notebooks.set(panel.context, each);
  each.panels.add(panel);
  panel.disposed.connect(() => each.panels.delete(panel));
}

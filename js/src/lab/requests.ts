/** Serves the kernel's requests for one notebook: each once, in this tab only, and again after a reload. */
import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { isCode, perform, reveal } from "./document";
import { Link, TAB } from "./link";
import type { OutputMessage, Outputs, Request, Step } from "./protocol";

// The kernel waits far longer than this before it reports that a change was not made.
const LATE_MS = 10_000;

/** `cell` is gone once the user has run it again. `displays` has the places of each display id. */
interface Run {
  cell: ICodeCellModel | undefined;
  running: boolean;
  displays: Map<string, number[]>;
}

export function showRunning(cell: ICodeCellModel, running: boolean): void {
  // JupyterLab before 4.3 has no such state.
  if ("executionState" in cell) cell.executionState = running ? "running" : "idle";
}

class Requests {
  readonly views = new Set<NotebookPanel>();
  private readonly link: Link;
  private readonly replies = new Map<string, unknown>();
  private readonly runs = new Map<string, Run>();
  /** The version of each edit and run that this page has. */
  private readonly has: Record<string, number> = {};
  private catchingUp = -Infinity;
  private marked = "";

  constructor(private readonly context: NotebookPanel["context"]) {
    const session = context.sessionContext;
    this.link = new Link(session, (message) => {
      if (message.type === "request" && message.tab === TAB && message.notebook === session.session?.id)
        this.serve(message);
    });
    session.iopubMessage.connect((_, { header, content }) => {
      if (header.msg_type === "update_display_data") this.update(content as OutputMessage);
    });
    session.connectionStatusChanged.connect((_, status) => status === "connected" && this.rejoin());
    session.ready.then(() => this.rejoin());
    session.kernelChanged.connect(() => this.abandon());
    session.statusChanged.connect((_, status) => {
      if (!/restarting|dead/.test(status)) return;
      sessionStorage.removeItem(this.mark);
      this.abandon();
    });
    let saving = {};
    context.saveState.connect((_, state) => {
      if (state === "started") saving = { ...this.has };
      else if (state === "completed") this.settle(saving);
    });
  }

  /** What was not saved is discarded. The kernel is told when the notebook is next opened. */
  close(): void {
    if (this.marked && sessionStorage.getItem(this.marked))
      sessionStorage.setItem(this.marked, JSON.stringify(this.has));
  }

  /** The kernel need not give these again. */
  private settle(has = this.has): void {
    if (Object.keys(has).length) this.link.send({ type: "saved", has });
  }

  /** The user has run the cell, so what the agent's run still sends is not for it. */
  release(cell: ICellModel): void {
    for (const run of this.runs.values()) if (run.cell === cell) run.cell = undefined;
  }

  /** Its presence tells a reloaded page that the agent has worked here. */
  private get mark(): string {
    return `codeagent-jupyter:served:${this.context.sessionContext.session?.id}`;
  }

  private rejoin(): void {
    const discarded = sessionStorage.getItem(this.mark);
    if (!discarded) return;
    this.link.hello(false);
    this.settle(JSON.parse(discarded));
    this.catchingUp = -Infinity;
    this.catchUp();
  }

  private catchUp(): void {
    if (performance.now() - this.catchingUp < LATE_MS) return;
    this.catchingUp = performance.now();
    this.link.send({ type: "catch-up", has: this.has });
  }

  private abandon(): void {
    for (const { cell, running } of this.runs.values())
      if (running && cell && !cell.isDisposed) showRunning(cell, false);
    this.runs.clear();
  }

  private serve(request: Request): void {
    const panel = [...this.views].find(({ isVisible }) => isVisible) ?? [...this.views][0];
    if (!panel) return;
    const { id } = request;
    this.marked = this.mark;
    if (!sessionStorage.getItem(this.mark)) {
      sessionStorage.setItem(this.mark, "{}");
      this.link.hello(false);
    }
    if (request.action === "restore") {
      this.catchingUp = -Infinity;
      for (const step of request.steps) this.restore(panel, step);
    } else if (request.action === "outputs") {
      this.write(panel, request);
    } else {
      try {
        this.link.send({ type: "reply", id, result: this.answer(panel, request) });
      } catch (error) {
        this.link.send({ type: "reply", id, error: (error as Error).message });
      }
    }
    // A shared document outlasts the page by itself.
    if (this.context.model.collaborative && request.action === "has") this.settle();
  }

  private answer(
    panel: NotebookPanel,
    request: Exclude<Request, { action: "restore" | "outputs" }>,
  ): unknown {
    if (request.action === "clock") return { now: Date.now() };
    if (request.action === "has") {
      if (this.has[request.id] !== request.version) this.catchUp();
      return {};
    }
    if (request.clock === undefined) return perform(panel, request);
    if (!this.replies.has(request.id)) {
      if (Date.now() - request.clock > LATE_MS) throw new Error("late");
      this.replies.set(request.id, perform(panel, request));
      this.has[request.id] = 0;
    }
    return this.replies.get(request.id);
  }

  private restore(panel: NotebookPanel, step: Step): void {
    if (step.action === "outputs") {
      this.write(panel, step);
    } else if (!(step.id in this.has)) {
      this.has[step.id] = 0;
      const isLost = step.action === "insert" && step.after && !this.cell(step.after);
      try {
        this.replies.set(step.id, perform(panel, isLost ? { ...step, after: null } : step));
      } catch {
        // The cell that it changed was not saved either, or has changed since.
      }
    }
  }

  private cell(id: string): ICellModel | undefined {
    return [...this.context.model.cells].find((cell) => cell.id === id);
  }

  private write(panel: NotebookPanel, request: Outputs & { id: string }): void {
    const { id, version, whole, running } = request;
    const had = this.has[id] ?? 0;
    if (version <= had) return;
    if (!whole && version !== had + 1) {
      this.catchUp();
      return;
    }
    this.has[id] = version;
    const run = this.runs.get(id) ?? this.begin(request);
    const { cell } = run;
    run.running = running;
    if (!cell || cell.isDisposed) return;
    if (whole || !had) {
      // Outputs first, since trusting the cell would also trust those that came with the file.
      cell.clearExecution();
      cell.trusted = true;
      run.displays.clear();
    }
    for (const message of request.messages) this.add(run, cell, message);
    showRunning(cell, running);
    if (running) return;
    cell.executionCount = request.count;
    if (!whole) reveal(panel, [...this.context.model.cells].indexOf(cell));
  }

  private begin({ id, cell: named, expected, whole, running }: Outputs & { id: string }): Run {
    const cell = this.cell(named);
    // After a reload, a run that is over belongs only to the source that it ran.
    const fits = cell && isCode(cell) && (!whole || running || cell.sharedModel.getSource() === expected);
    if (fits) this.release(cell);
    const run = { cell: fits ? cell : undefined, running, displays: new Map() };
    this.runs.set(id, run);
    return run;
  }

  private add(run: Run, { outputs }: ICodeCellModel, message: OutputMessage): void {
    const { transient, ...output } = message;
    if (message.output_type === "update_display_data") {
      this.update(message);
    } else if (message.output_type === "clear_output") {
      outputs.clear(message.wait);
      run.displays.clear();
    } else {
      const place = outputs.add(output as IOutput) - 1;
      const id = transient?.display_id;
      if (id) run.displays.set(id, [...(run.displays.get(id) ?? []), place]);
    }
  }

  private update({ transient, ...fields }: OutputMessage): void {
    for (const { cell, displays } of this.runs.values()) {
      for (const place of displays.get(transient?.display_id ?? "") ?? []) {
        if (cell && !cell.isDisposed && place < cell.outputs.length)
          cell.outputs.set(place, { ...fields, output_type: "display_data" } as IOutput);
      }
    }
  }
}

// A notebook can be open in several views.
const notebooks = new WeakMap<NotebookPanel["context"], Requests>();

export function requestsOf(panel: NotebookPanel): Requests {
  const requests = notebooks.get(panel.context) ?? new Requests(panel.context);
  notebooks.set(panel.context, requests);
  if (!requests.views.has(panel)) {
    requests.views.add(panel);
    panel.disposed.connect(() => {
      requests.views.delete(panel);
      if (!requests.views.size) requests.close();
    });
  }
  return requests;
}

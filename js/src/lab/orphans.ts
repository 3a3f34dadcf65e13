/** Lab gives a cell's outputs only to the page that ran it. This lets a reloaded page take running work back. */
import type { YDocument } from "@jupyter/ydoc";
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import { insertCell, isCode } from "./document";
import { TAB } from "./link";
import type { Place } from "./protocol";
import { showRunning } from "./requests";
import { keyOf, partOf, placeOf, running, type Work, watchers } from "./running";

// How long a page gives each one ahead of it to write an output into a shared document.
const SHARING_MS = 2000;

/** The cell that started the work, put back if it was never saved. None if it now says something else. */
function cellFor(model: INotebookModel, { id, source, above }: Place): ICodeCellModel | undefined {
  const ids = [...model.cells].map((cell) => cell.id);
  // In a file that stores no ids, every cell has a new one.
  if (id && above && !ids.includes(id) && model.nbformatMinor >= 5 && !model.readOnly) {
    const before = [...above].reverse().find((each) => ids.includes(each));
    insertCell(model, ids.indexOf(before ?? "") + 1, "code", source, id);
  }
  const cell = [...model.cells].find((each) => each.id === id);
  return cell && isCode(cell) && cell.sharedModel.getSource() === source ? cell : undefined;
}

/** Another page of a shared document runs the work. If its end does not arrive from there, that page is gone. */
function standBy(work: Work, place: Place): void {
  const { model, sessionContext: session } = work.owner.context;
  const heard: KernelMessage.IMessage[] = [];
  const hear = (_: unknown, message: KernelMessage.IMessage) => {
    // Each update replaces the one before.
    const part = updatedPart(message, work.key);
    if (part >= 0 && updatedPart(heard.at(-1), work.key) === part) heard.pop();
    if (part >= 0 || (place.blocks && isReply(message, place))) heard.push(message);
  };
  const takeOver = () => {
    session.iopubMessage.disconnect(hear);
    if (!model.isDisposed) adopt(work, place, heard);
  };
  session.iopubMessage.connect(hear);
  watchers.add(function ended() {
    if (running.has(work.key)) return;
    watchers.delete(ended);
    // Two pages that wrote at once would leave the output twice.
    const { awareness } = model.sharedModel as unknown as YDocument<never>;
    const ahead = [...awareness.getStates().keys()].filter((id) => id < awareness.clientID);
    setTimeout(takeOver, SHARING_MS * (1 + ahead.length));
  });
}

/** Which part of the work's output the message rewrites, or -1. */
function updatedPart(message: KernelMessage.IMessage | undefined, key: string): number {
  const { transient } = (message?.content ?? {}) as { transient?: { display_id?: string } };
  const [name, part = 0] = String(transient?.display_id).split("-");
  return message?.header.msg_type === "update_display_data" && name === key ? Number(part) : -1;
}

function isReply({ parent_header: parent }: KernelMessage.IMessage, place: Place): boolean {
  return "msg_id" in parent && parent.msg_id === place.request;
}

/** With `heard`, the work is over, and those were its messages. */
function adopt(work: Work, place: Place, heard?: KernelMessage.IMessage[]): void {
  const { model, sessionContext: session } = work.owner.context;
  const saved = work.cell;
  const cell = saved ?? (place.tab === TAB ? cellFor(model, place) : undefined);
  if (!cell) return;
  const write = (fields: object, at: number) => {
    const output = { ...fields, output_type: "display_data" } as IOutput;
    if (at < 0) cell.outputs.add(output);
    else cell.outputs.set(at, output);
  };
  if (!saved) {
    // Outputs first, since trusting the cell would also trust those that came with the file.
    cell.clearExecution();
    cell.trusted = true;
  }
  for (const output of place.outputs) write(output, placeOf(work.key, cell, partOf(output.data)));
  let isOpen = place.blocks;
  if (isOpen) showRunning(cell, true);
  else cell.executionCount = place.count;

  const close = () => {
    // With no outputs, it has been cleared or run again, and its state is no longer ours.
    if (isOpen && !cell.isDisposed && cell.outputs.length) {
      showRunning(cell, false);
      cell.executionCount = place.count;
    }
    isOpen = false;
  };
  const leave = () => {
    session.iopubMessage.disconnect(take);
    session.statusChanged.disconnect(died);
  };
  const died = (_: unknown, status: Kernel.Status) => {
    if (!/starting|dead/.test(status)) return;
    close();
    leave();
  };
  function take(_: unknown, message: KernelMessage.IMessage): void {
    const { transient: _id, ...fields } = message.content as { transient?: unknown; data?: unknown };
    const type = message.header.msg_type;
    // The user may have deleted the cell since, cleared it or run it again.
    const isKept = cell && !cell.isDisposed && cell.outputs.length > 0;
    const part = keyOf(fields.data) === work.key ? partOf(fields.data) : updatedPart(message, work.key);
    if (part >= 0) {
      const at = isKept ? placeOf(work.key, cell, part) : -1;
      if (at >= 0 || (isKept && type === "display_data")) write(fields, at);
    } else if (isOpen && isReply(message, place)) {
      if ((fields as { execution_state?: string }).execution_state === "idle") close();
      else if (isKept && type === "clear_output") cell.outputs.clear(true);
      else if (isKept && ["display_data", "execute_result", "stream", "error"].includes(type))
        cell.outputs.add({ ...fields, output_type: type } as IOutput);
    }
    if (!isOpen && !running.has(work.key)) leave();
  }
  if (heard) {
    for (const message of heard) take(null, message);
    close();
  } else {
    session.iopubMessage.connect(take);
    session.statusChanged.connect(died);
  }
}

export function adoptOrphans(): void {
  const seen = new WeakSet<Work>();
  watchers.add(() => {
    for (const work of running.values()) {
      if (seen.has(work) || work.inPanel || !work.isOrphan) continue;
      seen.add(work);
      work.listeners.add(function once(message) {
        if (message.type !== "cell") return;
        work.listeners.delete(once);
        const isAnothers = work.owner.context.model.collaborative && message.tab !== TAB;
        (isAnothers ? standBy : adopt)(work, message);
      });
      work.send({ type: "cell" });
    }
  });
}

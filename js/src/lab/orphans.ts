/** Lab gives a cell's outputs only to the page that ran it. This lets a reloaded page take running work back. */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import { insertCell, isCode } from "./document";
import { TAB } from "./link";
import type { Place } from "./protocol";
import { showRunning } from "./requests";
import { placeOf, running, type Work, watchers } from "./running";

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

function adopt(work: Work, place: Place): void {
  const { model, sessionContext: session } = work.owner.context;
  const saved = work.cell;
  const cell = saved ?? (place.tab === TAB ? cellFor(model, place) : undefined);
  if (!cell) return;
  const output = { ...place.output, output_type: "display_data" } as IOutput;
  if (saved) cell.outputs.set(placeOf(work.key, cell), output);
  else {
    // Outputs first, since trusting the cell would also trust those that came with the file.
    cell.clearExecution();
    cell.trusted = true;
    cell.outputs.add(output);
  }
  let isOpen = place.blocks;
  if (isOpen) showRunning(cell, true);

  const close = () => {
    // With no outputs, it has been cleared or run again, and its state is no longer ours.
    if (isOpen && !cell.isDisposed && cell.outputs.length) showRunning(cell, false);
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
  function take(_: unknown, { header, parent_header: parent, content }: KernelMessage.IMessage): void {
    const { transient, ...fields } = content as { transient?: { display_id?: string } };
    const type = header.msg_type;
    // The user may have deleted the cell since, cleared it or run it again.
    const isKept = cell && !cell.isDisposed && cell.outputs.length > 0;
    if (type === "update_display_data" && transient?.display_id === work.key) {
      const at = isKept ? placeOf(work.key, cell) : -1;
      if (at >= 0) cell?.outputs.set(at, { ...fields, output_type: "display_data" } as IOutput);
    } else if (isOpen && "msg_id" in parent && parent.msg_id === place.request) {
      if ((fields as { execution_state?: string }).execution_state === "idle") close();
      else if (isKept && type === "clear_output") cell.outputs.clear(true);
      else if (isKept && ["display_data", "execute_result", "stream", "error"].includes(type))
        cell.outputs.add({ ...fields, output_type: type } as IOutput);
    }
    if (!isOpen && !running.has(work.key)) leave();
  }
  session.iopubMessage.connect(take);
  session.statusChanged.connect(died);
}

export function adoptOrphans(): void {
  const seen = new WeakSet<Work>();
  watchers.add(() => {
    for (const work of running.values()) {
      const { context } = work.owner;
      // In a shared document, the outputs that another page writes arrive by themselves.
      if (seen.has(work) || work.inPanel || !work.isOrphan || context.model.collaborative) continue;
      seen.add(work);
      work.listeners.add(function once(message) {
        if (message.type !== "cell") return;
        work.listeners.delete(once);
        adopt(work, message);
      });
      work.send({ type: "cell" });
    }
  });
}

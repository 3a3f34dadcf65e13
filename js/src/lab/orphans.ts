/** Lab gives a cell's outputs only to the page that ran it. This lets a reloaded page finish a turn's cell. */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { isCode } from "./document";

// How the id of a turn's widget starts: see notebook/live.py. Its output has the same id.
const TURN = "codeagent-turn-";
const WIDGET = "application/vnd.jupyter.widget-view+json";

// A notebook can be open in several views.
const watched = new WeakSet<NotebookPanel["context"]>();

function placeOf(widget: string | undefined, { outputs }: ICodeCellModel): number {
  const shown = outputs.toJSON().map(({ data }) => (data as Record<string, { model_id?: string }>)?.[WIDGET]);
  return shown.findIndex((view) => view && view.model_id === widget);
}

export function adoptOrphans({ context }: NotebookPanel): void {
  const { model, sessionContext } = context;
  // In a shared document, the outputs that another page writes arrive by themselves.
  if (watched.has(context) || model.collaborative) return;
  watched.add(context);
  let adopted: { request: string; cell: ICodeCellModel | undefined } | undefined;

  sessionContext.iopubMessage.connect((_, { header, parent_header: parent, content }) => {
    if (!("session" in parent) || parent.session === sessionContext.session?.kernel?.clientId) return;
    const { transient, ...fields } = content as { comm_id?: string; transient?: { display_id?: string } };
    const id = fields.comm_id ?? transient?.display_id;
    if (adopted?.request !== parent.msg_id && id?.startsWith(TURN)) {
      const cell = [...model.cells].filter(isCode).find((each) => placeOf(id, each) >= 0);
      adopted = { request: parent.msg_id, cell };
    }
    const cell = adopted?.request === parent.msg_id ? adopted.cell : undefined;
    // The user may have deleted it since, cleared it or run it again.
    if (!cell || cell.isDisposed || !cell.outputs.length) return;
    const type = header.msg_type;
    if (type === "clear_output") {
      cell.outputs.clear(true);
    } else if (type === "update_display_data" && placeOf(id, cell) >= 0) {
      cell.outputs.set(placeOf(id, cell), { ...fields, output_type: "display_data" } as IOutput);
    } else if (["display_data", "execute_result", "stream", "error"].includes(type)) {
      cell.outputs.add({ ...fields, output_type: type } as IOutput);
    }
  });
}

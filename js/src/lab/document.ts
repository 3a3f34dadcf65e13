/** Does what the notebook tools ask of the live document. The kernel has decided already. */
import type { ICellModel, ICodeCellModel, MarkdownCell } from "@jupyterlab/cells";
import type { ICell, ICodeCell, IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import { keepTurns } from "./keeping";
import type { Action } from "./protocol";

const OUTPUT_CHARACTERS = 6000;
const SOURCE_CHARACTERS = 200_000;
const PAGE_CHARACTERS = 200_000;
const MOST_OUTPUTS = 20;
// Jupyter's server closes a connection that sends it over 10 MB at once.
const PICTURE_CHARACTERS = 2_000_000;
const KEPT_CHARACTERS = 2_000_000;
const MOST_PICTURES = 4;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

// Cells as they were before a delete, by id, or before a run, by its name: outputs and metadata included.
const earlier = new WeakMap<INotebookModel, Map<string, ICell>>();

export const isCode = (cell: ICellModel): cell is ICodeCellModel => cell.type === "code";

/** The shortest start of each id, of 8 characters or more, that no other cell's id has. */
export function shortIds(cells: ICellModel[]): string[] {
  const counts = new Map<string, number>();
  for (const { id } of cells) counts.set(id.slice(0, 8), (counts.get(id.slice(0, 8)) ?? 0) + 1);
  return cells.map(({ id }) => (counts.get(id.slice(0, 8)) === 1 ? id.slice(0, 8) : id));
}

/** Only text leaves the page, and the pictures of a cell that is read by itself. */
function brief(output: IOutput, alone: boolean): { kind: string; text: string; picture?: string } {
  const data = (output.data ?? {}) as Record<string, unknown>;
  const text = output.text ?? data["text/plain"] ?? output.traceback ?? "";
  const joined = Array.isArray(text) ? text.join(output.traceback ? "\n" : "") : String(text);
  if (output.output_type === "error") {
    const headline = `${output.ename}: ${output.evalue}`;
    return { kind: "error", text: `${headline}\n${joined}`.slice(0, OUTPUT_CHARACTERS) };
  }
  const kind = Object.keys(data).find((type) => type.startsWith("image/")) ?? "text";
  const picture = String((alone && PICTURES.map((type) => data[type]).find(Boolean)) || "");
  return {
    kind,
    text: joined.slice(0, OUTPUT_CHARACTERS),
    picture: picture.length <= PICTURE_CHARACTERS ? picture : "",
  };
}

function read(panel: NotebookPanel, all: ICellModel[], start: number, wanted: string): unknown {
  const ids = shortIds(all);
  const exact = all.findIndex(({ id }) => id === wanted);
  const first = wanted ? Math.max(exact, exact < 0 ? ids.indexOf(wanted) : -1) : start;
  if (first < 0) throw new Error("missing");
  const cells = [];
  let size = 0;
  for (const [index, cell] of [...all.entries()].slice(first, wanted ? first + 1 : undefined)) {
    const source = cell.sharedModel.getSource();
    const last = isCode(cell) ? cell.outputs.toJSON().slice(-MOST_OUTPUTS) : [];
    const outputs = last.map((output) => brief(output, Boolean(wanted)));
    for (const output of outputs.filter(({ picture }) => picture).slice(0, -MOST_PICTURES))
      output.picture = "";
    cells.push({
      number: index + 1,
      id: cell.id,
      name: ids[index],
      type: cell.type,
      source: source.slice(0, SOURCE_CHARACTERS),
      outputs,
    });
    size += JSON.stringify(cells.at(-1)).length;
    if (size > PAGE_CHARACTERS) break;
  }
  const shielded = all.some((cell) =>
    /^\s*%agent\s+protect\s+(?!--off)\S/m.test(cell.sharedModel.getSource()),
  );
  return { total: all.length, active: panel.content.activeCellIndex + 1, shielded, cells };
}

/** Makes a change one step for Lab's undo, apart from what was typed just before and after it. */
function asOneStep<T>(target: unknown, change: () => T): T {
  const { undoManager } = target as { undoManager?: { stopCapturing(): void } | null };
  undoManager?.stopCapturing();
  const result = change();
  undoManager?.stopCapturing();
  return result;
}

export function insertCell(model: INotebookModel, index: number, type: string, source: string, id?: string) {
  const cell = { cell_type: type, source, metadata: type === "code" ? { trusted: true } : {}, id };
  asOneStep(model.sharedModel, () => model.sharedModel.insertCell(index, cell));
}

/** Bring a cell into view, and leave the user's place and focus alone. */
export function reveal({ content }: NotebookPanel, index: number): void {
  // Not while they are typing in this notebook.
  if (content.mode === "edit" && content.node.contains(document.activeElement)) return;
  if (index >= 0) content.scrollToItem(index, "smart").catch(() => undefined);
}

/** How many cells there are, less the blank ones that a notebook so often ends with. */
function filled(all: ICellModel[]): number {
  let count = all.length;
  while (count && !all[count - 1]?.sharedModel.getSource().trim()) count--;
  return count;
}

/** The number of the cell with this id: 0 for "", and the last for null. */
function numberOf(id: string | null, all: ICellModel[]): number {
  const number = id === null ? filled(all) : all.findIndex((cell) => cell.id === id) + 1;
  if (id && !number) throw new Error("missing");
  return number;
}

/** Throws an error whose message is one of the words that the kernel knows. */
export function perform(panel: NotebookPanel, request: Action): unknown {
  const { model } = panel;
  if (!model) throw new Error("closed");
  const all = [...model.cells];
  if (request.action === "read") return read(panel, all, request.start, request.cell);
  if (model.readOnly) throw new Error("locked");
  if (request.action === "keep") return asOneStep(model.sharedModel, () => keepTurns(model, request));
  if (request.action === "locate") {
    const number = numberOf(request.cell, all);
    const source = all[number - 1]?.sharedModel.getSource();
    if (request.expected !== null && source !== request.expected) throw new Error("changed");
    reveal(panel, Math.max(number - 1, 0));
    return { notebook: panel.title.label, number };
  }
  const kept = earlier.get(model) ?? new Map<string, ICell>();
  earlier.set(model, kept);
  // The kernel gets a copy too, and gives it back as `was`, since a reload empties the map.
  const keep = (name: string, cell: ICell) => {
    kept.set(name, cell);
    const was = JSON.stringify(cell);
    return was.length <= KEPT_CHARACTERS ? was : "";
  };
  const recall = (name: string, was?: string): ICell | undefined =>
    kept.get(name) ?? (was ? JSON.parse(was) : undefined);
  if (request.action === "insert") {
    const { after, cell } = request;
    // It was saved, and then the page was reloaded.
    if (all.some(({ id }) => id === cell.id)) return {};
    const index = numberOf(after, all);
    const deleted = recall(cell.id, request.was);
    if (deleted) asOneStep(model.sharedModel, () => model.sharedModel.insertCell(index, deleted));
    else insertCell(model, index, cell.type, cell.source, cell.id);
    if (cell.type === "markdown") (panel.content.widgets[index] as MarkdownCell).rendered = true;
    reveal(panel, index);
    return {};
  }

  const index = numberOf(request.cell, all) - 1;
  const cell = all[index];
  if (!cell) throw new Error("missing");
  const source = cell.sharedModel.getSource();
  if (request.action === "replace" && source === request.source) return {};
  if (source !== request.expected) throw new Error("changed");
  if (request.action === "replace") {
    if (cell.getMetadata("editable") === false) throw new Error("locked");
    asOneStep(cell.sharedModel, () => cell.sharedModel.setSource(request.source));
    reveal(panel, index);
  } else if (request.action === "delete") {
    if (cell.getMetadata("editable") === false || cell.getMetadata("deletable") === false) {
      throw new Error("locked");
    }
    const was = keep(cell.id, cell.toJSON());
    asOneStep(model.sharedModel, () => model.sharedModel.deleteCell(index));
    reveal(panel, Math.max(index - 1, 0));
    return { after: all[index - 1]?.id ?? "", was };
  } else if (!isCode(cell)) {
    throw new Error("changed");
  } else if (request.action === "take-back") {
    const before = recall(request.run, request.was) as ICodeCell | undefined;
    cell.clearExecution();
    cell.trusted = before?.metadata.trusted !== false;
    cell.outputs.fromJSON(before?.outputs ?? []);
    cell.executionCount = before?.execution_count ?? null;
  } else {
    const before = cell.toJSON();
    const metadata = { ...before.metadata, trusted: Boolean(cell.trusted) };
    return { was: keep(request.run, { ...before, metadata }) };
  }
  return {};
}

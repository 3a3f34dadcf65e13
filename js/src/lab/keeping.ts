/** Keeping a turn: its button, and the place of its cells. The other end is codeagent_jupyter/commands/keep.py. */
import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { ICell, IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import type { TurnEvent } from "../events";
import { agentButton, offerUnder } from "./offers";
import { keyOf } from "./running";

const MIME_TYPE = "application/vnd.codeagent.turn+json";
const ASKS = /^\s*%%agent\b.*\n?/;
const KEEPS = /^([ \t]*)(%agent[ \t]+keep\b)/gm;
const HAS_CODE = new Set(["RunPython", "Query", "Stats"]);

/** Something that ran, and that the notebook may have. */
type Known = { id: string } | { source: string };
/** `displays` is how many outputs of the turn's own cell belong to this one. If `stored`, it has them already. */
type Added = { cell: ICell; displays: number; stored?: boolean };
/** A turn that was set aside has the number 0, and no question. `asked` is the id of its `%%agent` cell. */
type Kept = { turn: number; asked: string; question: ICell | null; cells: (Known | Added)[] };

/** `steps` are in the order that they ran. `command` is the id of the cell that asks to keep them. */
export interface Keep {
  action: "keep";
  steps: (Known | Kept)[];
  command: string;
}

const sourceOf = (cell: ICellModel) => cell.sharedModel.getSource();
const asks = (cell: ICellModel | undefined) => cell?.type === "code" && ASKS.test(sourceOf(cell));

function marksOf(step: Known | Added | Kept): Known[] {
  if ("cell" in step) return [{ id: String(step.cell.id) }];
  if (!("turn" in step)) return [step];
  const own = step.question ? [{ id: step.asked }, { id: String(step.question.id) }] : [];
  return [...own, ...step.cells.flatMap(marksOf)];
}

function placesOf(model: INotebookModel, steps: (Known | Added | Kept)[]): number[] {
  const marks = steps.flatMap(marksOf);
  const ids = new Set(marks.flatMap((mark) => ("id" in mark ? mark.id : [])));
  const sources = new Set(marks.flatMap((mark) => ("source" in mark ? mark.source.trim() : [])));
  return [...model.cells].flatMap((cell, at) =>
    ids.has(cell.id) || sources.has(sourceOf(cell).trim()) ? at : [],
  );
}

/** Below all that ran before it, and above what ran later. With nothing later, at the end. */
function freePlace(model: INotebookModel, steps: Keep["steps"], at: number): number {
  const above = placesOf(model, steps.slice(0, at)).at(-1) ?? -1;
  const below = placesOf(model, steps.slice(at)).find((place) => place > above);
  let end = model.cells.length;
  while (end > above + 1 && !sourceOf(model.cells.get(end - 1)).trim()) end--;
  return below ?? end;
}

/** Whether the notebook changed. A cell that it has already is left as it is. */
function keepTurn(model: INotebookModel, turn: Kept, free: number): boolean {
  const { sharedModel: shared } = model;
  const find = (step: Known | Added) => placesOf(model, [step]);
  const added = turn.cells.filter((step) => "cell" in step);
  let place = free;
  let displays: IOutput[] = [];
  let trusted = true;
  let changed = false;
  if (turn.question) {
    const [own = -1] = find({ id: turn.asked });
    const old = own < 0 ? undefined : model.cells.get(own);
    const [shown] = old?.type === "markdown" ? [own] : find({ id: String(turn.question.id) });
    if (old && asks(old)) {
      if (old.getMetadata("editable") === false || old.getMetadata("deletable") === false) {
        throw new Error("locked");
      }
      displays = (old.toJSON().outputs as IOutput[]).filter(
        ({ output_type, data, metadata }) =>
          output_type === "display_data" && !(MIME_TYPE in { ...(data as object), ...(metadata as object) }),
      );
      trusted = !displays.length || Boolean(old.trusted);
      // From the cell, so that nothing typed there since the turn is lost. Its id keeps it the turn's cell.
      const typed = sourceOf(old).replace(ASKS, "").trim();
      const source = typed.replace(/\$/g, "\\$").replace(/^/gm, "> ");
      shared.deleteCell(own);
      shared.insertCell(own, { cell_type: "markdown", id: turn.asked, source });
      [place, changed] = [own + 1, true];
    } else if (shown !== undefined) place = shown + 1;
    else if (added.every((step) => !find(step).length)) {
      shared.insertCell(place++, turn.question);
      changed = true;
    }
  }
  const drawing = added.filter((step) => step.cell.cell_type === "code");
  for (const step of turn.cells) {
    const found = find(step).find((at) => at >= place) ?? find(step)[0];
    if (found !== undefined) place = Math.max(place, found + 1);
    if (found !== undefined || !("cell" in step)) continue;
    const { cell } = step;
    if (cell.cell_type === "code") {
      const own = displays.splice(0, step === drawing.at(-1) ? Infinity : step.displays);
      if (step.stored) own.splice(0, step.displays);
      const outputs = [...(cell.outputs as IOutput[]), ...own];
      shared.insertCell(place++, { ...cell, outputs, metadata: { trusted } });
    } else shared.insertCell(place++, cell);
    changed = true;
  }
  return changed;
}

export function keepTurns(model: INotebookModel, { steps, command }: Keep): { kept: number[] } {
  const kept: number[] = [];
  for (const [at, step] of steps.entries()) {
    if ("turn" in step && keepTurn(model, step, freePlace(model, steps, at))) kept.push(step.turn);
  }
  // Run All would otherwise keep whichever turn is the last by then.
  const own = [...model.cells].find(({ id }) => id === command);
  for (const found of [...(own ? sourceOf(own).matchAll(KEEPS) : [])].reverse()) {
    const start = found.index + (found[1]?.length ?? 0);
    own?.sharedModel.updateSource(start, start, "# ");
  }
  return { kept };
}

export function hasCode(events: TurnEvent[]): boolean {
  return events.some(
    (event) => event.type === "tool_result" && event.status !== "denied" && HAS_CODE.has(event.name),
  );
}

export function keepButton(keep: () => void): HTMLButtonElement {
  const control = agentButton("Keep as cells", keep);
  control.title = "Put this turn's code in the notebook, as cells that run without the agent";
  return control;
}

function canKeep(cell: ICellModel): boolean {
  if (!asks(cell)) return false;
  const model = cell as ICodeCellModel;
  for (let i = 0; i < model.outputs.length; i++) {
    if (keyOf(model.outputs.get(i).data)) return false;
    const saved = model.outputs.get(i).metadata[MIME_TYPE] as { events?: string } | undefined;
    try {
      if (saved && hasCode(JSON.parse(String(saved.events)))) return true;
    } catch {
      // The file may come from anyone.
    }
  }
  return false;
}

export function offerKeeping(panel: NotebookPanel, keep: (cell: ICellModel) => void): void {
  offerUnder(panel, canKeep, (cell) => keepButton(() => keep(cell)));
}

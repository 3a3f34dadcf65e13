import { h, OWN_KEYS } from "../dom";
import { count, counted } from "../text";

type Cell = null | boolean | number | string;

interface Table {
  columns: { name: string; type: string; numeric: boolean; index?: boolean }[];
  rows: Cell[][];
  total_rows: number | null;
  total_columns: number;
  marks?: [row: number, column: number, kind: keyof typeof MEANINGS, reason: string][];
}

interface Mark {
  kind: string;
  sign: string;
  meaning: string;
}

const MEANINGS = { held: "Held back from the model", replaced: "Replaced for the model" };

/** The cells that the Shield held back or replaced, by `row,column`. render/marks.py has the same. */
function marksOf({ marks = [] }: Table): Map<string, Mark> {
  const reasons = new Map<string, Mark>();
  const cells = new Map<string, Mark>();
  for (const [row, column, kind, reason] of marks) {
    if (!Object.hasOwn(MEANINGS, kind)) throw new TypeError("Unknown.");
    const meaning = reason ? `${MEANINGS[kind]}: ${reason}` : MEANINGS[kind];
    const sign = String.fromCharCode(97 + (reasons.size % 26)).repeat(Math.floor(reasons.size / 26) + 1);
    const mark = reasons.get(meaning) ?? { kind, sign, meaning };
    reasons.set(meaning, mark);
    cells.set(`${row},${column}`, mark);
  }
  return cells;
}

function legend({ kind, sign, meaning }: Mark): HTMLElement {
  return h("div", "ca-caption", h("b", `ca-sign ca-${kind}`, sign), " ", meaning);
}

const scientific = (value: number) => value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e16);

/** The decimals that a column needs, up to six, so that its points line up. */
function decimals(cells: (Cell | undefined)[]): number {
  const needed = (cell: Cell | undefined) =>
    typeof cell === "number" && !scientific(cell) ? cell.toFixed(6).replace(/^.*\.|0+$/g, "").length : 0;
  return Math.max(0, ...cells.map(needed));
}

function spell(cell: Cell, places: number): string {
  if (typeof cell === "number") return scientific(cell) ? cell.toExponential(4) : cell.toFixed(places);
  if (typeof cell === "boolean") return cell ? "True" : "False";
  return cell ?? "null";
}

function size({ columns, rows, total_rows, total_columns }: Table): string {
  const part = (shown: number, total: number, noun: string) =>
    `${shown < total ? `first ${count(shown)} of ` : ""}${counted(total, noun)}`;
  const height = total_rows === null ? "rows not counted" : part(rows.length, total_rows, "row");
  return `${height} × ${part(columns.filter((column) => !column.index).length, total_columns, "column")}`;
}

export function table(payload: Table): Node {
  const { columns, rows } = payload;
  const places = columns.map((_, i) => decimals(rows.map((row) => row[i])));
  const sorter = {
    class: "ca-sort",
    role: "button",
    tabindex: "0",
    title: "Sort the rows shown",
    ...OWN_KEYS,
  };
  const headings = columns.map(({ name, type, numeric }) =>
    h("th", numeric ? "" : "ca-left", h("span", sorter, name, h("br"), h("small", "", type))),
  );
  const marks = marksOf(payload);
  const body = rows.map((row, r) => {
    const cells = row.map((cell, i) => {
      const missing = cell === null || (cell === "NaN" && columns[i]?.numeric);
      const mark = marks.get(`${r},${i}`);
      const classes = [!columns[i]?.numeric && "ca-left", missing && "ca-missing", mark && `ca-${mark.kind}`];
      return h(
        columns[i]?.index ? "th" : "td",
        { class: classes.filter(Boolean).join(" "), title: mark?.meaning ?? "" },
        spell(cell, places[i] ?? 0),
        mark && h("sup", { role: "img", "aria-label": mark.meaning }, mark.sign),
      );
    });
    return h("tr", "", ...cells);
  });
  const grid = h("table", "", h("thead", "", h("tr", "", ...headings)), h("tbody", "", ...body));
  const captions = [...[...new Set(marks.values())].map(legend), h("div", "ca-caption", size(payload))];
  return h("div", "ca-table", h("div", "ca-grid", grid), ...captions);
}

import { nextDirection, notePartialSort, sort } from "../actions";
import { button, h, OWN_KEYS } from "../dom";
import { count, counted } from "../text";
import { askForRows, type Marks } from "./paging";

type Cell = null | boolean | number | string;

interface Table {
  columns: { name: string; type: string; numeric: boolean; index?: boolean }[];
  rows: Cell[][];
  total_rows: number | null;
  total_columns: number;
  marks?: Marks;
}

/** Names the rows that the kernel holds, and counts them if they are only the first of the table's. */
export interface Held {
  frame_id?: unknown;
  frame_rows?: unknown;
  /** Whether it reaches the others by running a query again. */
  frame_reruns?: unknown;
}

interface Mark {
  kind: string;
  sign: string;
  meaning: string;
}

const RERUN = "From a new run of the query, so the data may have changed since the turn.";
const MEANINGS = { held: "Held back from the model", replaced: "Replaced for the model" };

/** The cells that the Shield held back or replaced, by `row,column`. render/marks.py has the same. */
function marksOf({ marks = [] }: Table, reasons: Map<string, Mark>): Map<string, Mark> {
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

function legend(marks: Map<string, Mark>): HTMLElement[] {
  return [...new Set(marks.values())].map(({ kind, sign, meaning }) =>
    h("div", "ca-caption", h("b", `ca-sign ca-${kind}`, sign), " ", meaning),
  );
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

function size({ columns, rows, total_rows, total_columns }: Table, start?: number, held = 0): string {
  const part = (shown: number, total: number, noun: string) =>
    `${shown < total ? `first ${count(shown)} of ` : ""}${counted(total, noun)}`;
  let height = total_rows === null ? "rows not counted" : part(rows.length, total_rows, "row");
  if (start !== undefined) {
    const whole = total_rows === null ? `over ${counted(held, "row")}` : counted(total_rows, "row");
    const cut = total_rows !== null && held < total_rows ? `the first ${count(held)} of ` : "";
    height = `${count(start + 1)}–${count(start + rows.length)} of ${cut}${whole}`;
  }
  return `${height} × ${part(columns.filter((column) => !column.index).length, total_columns, "column")}`;
}

function bodyOf({ columns, rows }: Table, marks: Map<string, Mark>): HTMLElement {
  const places = columns.map((_, i) => decimals(rows.map((row) => row[i])));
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
  return h("tbody", "", ...body);
}

export function table(payload: Table, { frame_id: key, frame_rows, frame_reruns }: Held = {}): Node {
  const { columns, rows, total_rows } = payload;
  const sorter = { class: "ca-sort", role: "button", tabindex: "0", title: "Sort", ...OWN_KEYS };
  const headings = columns.map(({ name, type, numeric }) =>
    h("th", numeric ? "" : "ca-left", h("span", sorter, name, h("br"), h("small", "", type))),
  );
  const marks = marksOf(payload, new Map());
  const grid = h("table", "", h("thead", "", h("tr", "", ...headings)), bodyOf(payload, marks));
  const captions = [...legend(marks), h("div", "ca-caption", size(payload))];
  const element = h("div", "ca-table", h("div", "ca-grid", grid), ...captions);
  if (total_rows === rows.length) return element;
  element.dataset.partial = "true";
  const held = Number(frame_rows ?? total_rows);
  if (typeof key === "string" && held && rows.length) addPaging(element, payload, key, held, !!frame_reruns);
  return element;
}

function addPaging(element: HTMLElement, payload: Table, key: string, held: number, reruns: boolean): void {
  const step = payload.rows.length;
  const lastOf = (total: number) => Math.floor(Math.max(0, total - 1) / step) * step;
  // The kernel answers a start past the end with the last page.
  const reach = ({ total_rows }: Table) => (reruns ? (total_rows ?? 1e15) : held);
  const sized = (page: Table, start: number) => size(page, start, reruns ? (page.total_rows ?? held) : held);
  let last = lastOf(reach(payload));
  const headings = [...element.querySelectorAll("thead th")] as HTMLTableCellElement[];
  const names = payload.columns.map(({ name }) => name);
  const label = h("span", "", sized(payload, 0));
  const note = h("span", { class: "ca-paging-note", role: "status" });
  let view = { start: 0, column: null as number | null, descending: false };
  let latest = view;
  // A reason keeps its sign from page to page.
  const reasons = new Map<string, Mark>();
  marksOf(payload, reasons);

  const targets: Record<string, [string, () => number]> = {
    "First page": ["«", () => 0],
    "Previous page": ["‹", () => Math.max(0, latest.start - step)],
    "Next page": ["›", () => Math.min(last, latest.start + step)],
    "Last page": ["»", () => last],
  };
  const moves = Object.entries(targets).map(([name, [sign, target]]) => {
    const control = button(sign, () => {}, "ca-page");
    // Quick clicks each turn a page.
    control.onclick = () => target() === latest.start || void go({ ...latest, start: target() });
    control.title = control.ariaLabel = name;
    return control;
  });
  const pager = h("div", "ca-caption ca-pager", h("span", "ca-pages", ...moves), label, note);

  function draw(page: Table): void {
    const marks = marksOf(page, reasons);
    const grid = element.querySelector(".ca-grid");
    element.querySelector("tbody")?.replaceWith(bodyOf(page, marks));
    for (const part of [...element.children]) if (part !== grid && part !== pager) part.remove();
    pager.before(...legend(marks));
    if (view.column !== null && reach(page) !== page.total_rows) notePartialSort(element, held);
    last = lastOf(reach(page));
    grid?.scrollTo({ top: 0 });
    label.textContent = sized(page, view.start);
    for (const [i, heading] of headings.entries())
      heading.ariaSort = i !== view.column ? null : view.descending ? "descending" : "ascending";
    for (const [i, move] of moves.entries()) move.ariaDisabled = String(view.start === (i < 2 ? 0 : last));
  }

  async function go(wanted: typeof view): Promise<void> {
    latest = wanted;
    const slow = setTimeout(() => latest === wanted && note.replaceChildren("Waiting for the kernel…"), 300);
    const reply = await askForRows(element, { key, count: step, names, ...wanted });
    clearTimeout(slow);
    if (latest !== wanted) return;
    note.textContent =
      reply.problem ?? (reply.is_copy || reply.rerun ? "" : "From the variable as it is now.");
    if (reply.rows) {
      const [start, total_rows] = reply.rerun ?? [wanted.start, payload.total_rows];
      view = { ...wanted, start };
      draw({ ...payload, rows: reply.rows, marks: reply.marks ?? [], total_rows });
      if (reply.rerun) element.prepend(h("div", { class: "ca-caption", role: "status" }, RERUN));
    } else if (reply.gone) {
      const heading = wanted.column !== view.column && headings[wanted.column ?? -1];
      view = { start: 0, column: null, descending: false };
      draw(payload);
      label.textContent = size(payload);
      pager.firstElementChild?.remove();
      for (const each of headings) each.removeEventListener("ca-sort", sortAll);
      if (heading) sort(heading);
    }
    latest = view;
  }

  function sortAll(event: Event): void {
    event.preventDefault();
    const heading = event.target as HTMLTableCellElement;
    const direction = nextDirection(heading);
    go({ start: 0, column: direction ? heading.cellIndex : null, descending: direction < 0 });
  }

  for (const heading of headings) heading.addEventListener("ca-sort", sortAll);
  for (const move of moves.slice(0, 2)) move.ariaDisabled = "true";
  element.lastElementChild?.replaceWith(pager);
}

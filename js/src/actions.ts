/** Sorting, copying and opening notes. They work from the markup alone, so saved output runs this same code. */

type Row = HTMLTableRowElement & { place?: number };

function compareNumbers(collate: Intl.Collator, a: string, b: string): number {
  const [x, y] = [a, b].map((text) => Number(text.replace(/inf$/, "Infinity"))) as [number, number];
  // Integers too big for a double tie as numbers, and differ as digits.
  return x - y || collate.compare(a, b) * (x < 0 ? -1 : 1);
}

/** Up, then down, then back as it was. */
export const nextDirection = ({ ariaSort }: Element) => (ariaSort === "descending" ? 0 : ariaSort ? -1 : 1);

/** Above the rows, so that nobody takes the top one for the table's largest or smallest. */
export function notePartialSort(table: Element, sorted: number): void {
  const note = document.createElement("div");
  note.className = "ca-caption ca-partial";
  note.role = "status";
  note.textContent = `Only the first ${sorted.toLocaleString("en")} rows are sorted, and the table has more.`;
  table.prepend(note);
}

/** Sorts the rows that are on the page, and says so if there are more. */
export function sort(heading: HTMLTableCellElement): void {
  const body = heading.closest("table")?.tBodies[0];
  // A table whose rows the kernel holds takes this over.
  if (!body || !heading.dispatchEvent(new Event("ca-sort", { cancelable: true }))) return;
  const direction = nextDirection(heading);
  const partial = heading.closest(".ca-table[data-partial]");
  partial?.querySelector(".ca-partial")?.remove();
  if (partial && direction) notePartialSort(partial, body.rows.length);
  for (const other of heading.parentElement?.children ?? []) other.ariaSort = null;
  if (direction) heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const collate = new Intl.Collator(undefined, { numeric: true });
  const entries = [...body.rows].map((row: Row, i) => {
    row.place ??= i;
    const cell = row.cells[heading.cellIndex];
    // Less the sign of a cell that the Shield held back.
    const text = [...(cell?.childNodes ?? [])]
      .map((n) => (n.nodeName === "SUP" ? "" : n.textContent))
      .join("");
    return { row, place: row.place, text, missing: +!!cell?.matches(".ca-missing") };
  });
  const compare = heading.matches(".ca-left") ? collate.compare : compareNumbers.bind(null, collate);
  entries.sort((a, b) => {
    const order = a.missing || b.missing ? a.missing - b.missing : direction * compare(a.text, b.text);
    return (direction && order) || a.place - b.place;
  });
  body.append(...entries.map((entry) => entry.row));
}

/** The code as it was written, with its invisible characters no longer spelled out. */
export function sourceOf(code: Element): string {
  const original = code.cloneNode(true) as Element;
  for (const mark of original.querySelectorAll("mark")) {
    mark.replaceWith(String.fromCodePoint(Number.parseInt(mark.textContent.slice(3), 16)));
  }
  return original.textContent;
}

async function copy(control: Element): Promise<void> {
  const code = control.parentElement?.querySelector("code");
  if (!code) return;
  try {
    await navigator.clipboard.writeText(sourceOf(code));
    control.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    getSelection()?.selectAllChildren(code);
    control.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => control.replaceChildren("Copy"), 1500);
}

function openSource(note: HTMLElement): void {
  // A saved turn can be several outputs.
  const turn = note.closest(".jp-OutputArea, .output_area") ?? note.closest(".ca");
  const cards = turn?.querySelectorAll<HTMLElement>(".ca-card") ?? [];
  const card = [...cards].find((each) => each.dataset.call === note.dataset.opens);
  const fold = card?.querySelector("details");
  if (!card || !fold) return;
  fold.open = true;
  fold.querySelector("summary")?.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
  card.animate({ boxShadow: ["0 0 0 3px #2196f3", "0 0 0 3px #2196f300"] }, 1500);
}

function act(event: Event): void {
  const control = (event.target as Element).closest?.(".ca-sort,.ca-copy,.ca [data-opens]");
  if (!control || (event instanceof KeyboardEvent && event.key !== "Enter" && event.key !== " ")) return;
  event.preventDefault();
  if (control.matches(".ca-copy")) copy(control);
  else if (control.matches("[data-opens]")) openSource(control as HTMLElement);
  else sort(control.parentElement as HTMLTableCellElement);
}

/** Once for the page, however many turns it holds. */
export function installActions(): void {
  const page = document as Document & { codeagentActions?: true };
  if (page.codeagentActions) return;
  page.codeagentActions = true;
  for (const type of ["click", "keydown"]) page.addEventListener(type, act, true);
}

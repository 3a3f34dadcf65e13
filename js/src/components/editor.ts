/** The keys of a box that holds code, as they are in a cell. */

const INDENT = "    ";

/** As if typed, so that the browser's undo takes it back. */
function type(box: HTMLTextAreaElement, text: string): void {
  if (document.execCommand(text ? "insertText" : "delete", false, text)) return;
  box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

function indent(box: HTMLTextAreaElement, outwards: boolean): void {
  const { value, selectionStart: from, selectionEnd: to } = box;
  const start = value.slice(0, from).lastIndexOf("\n") + 1;
  if (from === to && !outwards) {
    type(box, INDENT.slice((from - start) % INDENT.length));
    return;
  }
  const end = `${value}\n`.indexOf("\n", Math.max(from, to - 1));
  const before = value.slice(start, end);
  const after = outwards ? before.replace(/^( {1,4}|\t)/gm, "") : before.replace(/^(?=.)/gm, INDENT);
  if (after === before) return;
  box.setSelectionRange(start, end);
  type(box, after);
  const caret = Math.max(start, from + after.length - before.length);
  box.setSelectionRange(from === to ? caret : start, from === to ? caret : start + after.length);
}

/** Tab and Shift+Tab indent, and a new line keeps its depth. The form around it takes Escape, the way out. */
export function takeCodeKeys(box: HTMLTextAreaElement): void {
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Tab") indent(box, event.shiftKey);
    else if (event.key === "Enter" && !event.shiftKey) {
      const line = box.value.slice(0, box.selectionStart).split("\n").at(-1) ?? "";
      type(box, `\n${/^[ \t]*/.exec(line)?.[0]}${line.trimEnd().endsWith(":") ? INDENT : ""}`);
    } else return;
    event.preventDefault();
  });
  box.addEventListener("input", () => {
    box.rows = Math.max(box.rows, Math.min(box.value.split("\n").length + 1, 24));
  });
}

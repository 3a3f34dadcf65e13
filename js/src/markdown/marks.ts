/** Draws the kernel's ⟦marks⟧ in a checked reply. render/markup.py makes the same markup. */
import type { Note } from "../events";
import { escapeHtml, markUnseen } from "../text";

const MARK = /⟦([^⟦⟧\n]{1,200})⟧/g;

function opener(note: Note, tag: string, kind: string, content: string): string {
  const name = escapeHtml(`Source ${note.number}: ${note.tool}`);
  const control = `role="button" tabindex="0" data-lm-suppress-shortcuts data-opens="${escapeHtml(note.call_id)}"`;
  return `<${tag} class="${kind}" title="${name}" ${control}>${content}</${tag}>`;
}

/** `html` is escaped text. */
export function withMarks(html: string, notes: Note[]): string {
  // A mark stays on the line of what it is about.
  return html.replaceAll(" ⟦", "\u00a0⟦").replace(MARK, (_, content: string) => {
    const note = notes.find(({ number }) => String(number) === content);
    return note ? opener(note, "sup", "ca-note", content) : `<small class="ca-doubt">${content}</small>`;
  });
}

export function notesHtml(notes: Note[]): string {
  const rows = notes.map((note) => {
    const [tool, subject] = [note.tool, note.subject].map((text) => markUnseen(escapeHtml(text)));
    const content = `<span class="ca-note">${Number(note.number)}</span> <b>${tool}</b> <code>${subject}</code>`;
    return opener(note, "div", "ca-source", content);
  });
  return rows.length ? `<div class="ca-notes">${rows.join("")}</div>` : "";
}

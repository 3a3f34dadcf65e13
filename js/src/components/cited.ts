import { h, parse } from "../dom";
import type { Note } from "../events";
import { notesHtml } from "../markdown/marks";
import { markdown } from "../markdown/render";

/** A reply whose citations were checked, and then its notes. It arrives whole. */
export function cited(text: string, notes: Note[]): Element[] {
  return [h("div", "ca-prose", parse(markdown.render(text, { notes }))), ...parse(notesHtml(notes)).children];
}

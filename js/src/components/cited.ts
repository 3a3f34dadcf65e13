import { h, parse } from "../dom";
import type { Note } from "../events";
import { notesHtml } from "../markdown/marks";
import { markdown } from "../markdown/render";

/** A reply whose citations were checked, and then its notes. It arrives whole. */
export function cited(text: string, notes: Note[]): Element[] {
  return [wholeProse(text, notes), ...parse(notesHtml(notes)).children];
}

export function wholeProse(text: string, notes?: Note[]): HTMLElement {
  return h("div", "ca-prose", parse(markdown.render(text, { notes })));
}

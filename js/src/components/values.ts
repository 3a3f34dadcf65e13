/** Puts the values that the kernel holds for the user in the place of each `{{name}}` in a reply. */
import { h } from "../dom";
import type { Artifact, ToolFinished } from "../events";
import { visible } from "../text";
import { type WithheldHost, WithheldView } from "./withheld";

// turn/values.py has the same.
const PLACEHOLDER = /\{\{ ?([\p{L}_][\p{L}\p{N}_]*) ?\}\}/gu;

export class Values {
  private readonly view: WithheldView;
  private readonly places: [string, HTMLElement][] = [];
  private artifacts: Artifact[] = [];

  constructor(
    private readonly event: ToolFinished,
    host: WithheldHost,
  ) {
    this.view = new WithheldView(event, host, (artifacts) => {
      this.artifacts = artifacts;
      this.fill();
      return artifacts.filter(({ kind }) => kind !== "text");
    });
    this.view.element.classList.add("ca-card", "ca-values");
  }

  /** The line that says where the values are, and those that are tables. */
  get element(): HTMLElement {
    return this.view.element;
  }

  /** After the Markdown is drawn, so that a value is never read as any. */
  placeIn(prose: Element): void {
    const walker = document.createTreeWalker(prose, NodeFilter.SHOW_TEXT);
    const texts: Text[] = [];
    while (walker.nextNode()) texts.push(walker.currentNode as Text);
    for (const text of texts.filter(({ parentElement }) => !parentElement?.closest("code, pre, math"))) {
      for (const found of [...text.data.matchAll(PLACEHOLDER)].reverse()) {
        const name = found[1] ?? "";
        if (!this.event.fills?.includes(name)) continue;
        const place = h("span");
        const placeholder = text.splitText(found.index);
        placeholder.splitText(found[0].length);
        placeholder.replaceWith(place);
        this.places.push([name, place]);
      }
    }
    this.fill();
  }

  dispose(): void {
    this.view.dispose();
  }

  private fill(): void {
    for (const [name, place] of this.places) {
      const item = this.artifacts.find(({ title }) => title === name);
      const text = item?.kind === "text" ? String((item.payload as { text?: string }).text) : undefined;
      place.className = item ? "ca-value" : "";
      place.title = place.ariaDescription = item
        ? `The kernel filled in ${name}, for you and not the model`
        : "";
      place.replaceChildren(visible(text ?? (item ? `${name} (below)` : `{{${name}}}`)));
    }
  }
}

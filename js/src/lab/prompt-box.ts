/** A line under a cell, in which to say how the agent should change it. */
import type { Cell } from "@jupyterlab/cells";
import { type PanelLayout, Widget } from "@lumino/widgets";
import { h, OWN_KEYS } from "../dom";

const LABEL = "How should this cell change?";

export function promptUnder(cell: Cell, send: (text: string) => void): void {
  const open = cell.node.querySelector<HTMLElement>(".ca-edit-prompt input");
  if (open) {
    open.focus();
    return;
  }
  const placeholder = `${LABEL} Enter shows a diff, and Escape cancels.`;
  const box = h("input", { type: "text", "aria-label": LABEL, placeholder, ...OWN_KEYS });
  const widget = new Widget({ node: h("div", "ca-edit-prompt", box) });
  box.onkeydown = (event) => {
    const text = box.value.trim();
    if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && text))) return;
    event.preventDefault();
    event.stopPropagation();
    cell.node.focus();
    widget.dispose();
    if (event.key === "Enter") send(text);
  };
  const layout = cell.layout as PanelLayout;
  const input = layout.widgets.findIndex((each) => each.hasClass("jp-Cell-inputWrapper"));
  layout.insertWidget(input + 1, widget);
  box.focus();
}

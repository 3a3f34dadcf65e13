/** "Insert as cell", beside the Copy of code in the transcript. */
import type { NotebookPanel } from "@jupyterlab/notebook";
import { sourceOf } from "../actions";
import { h } from "../dom";
import { insertCell } from "./document";

const PYTHON = /^(i?python3?|py)$/;
const SHELL = /^(ba)?sh$|^shell$/;

function insert(panel: NotebookPanel, block: HTMLElement): void {
  const { model, content } = panel;
  const code = block.querySelector("code");
  if (!model || !code || model.readOnly) return;
  const magic = SHELL.test(block.dataset.language ?? "") ? "%%bash\n" : "";
  const index = content.activeCellIndex + 1;
  insertCell(model, index, "code", magic + sourceOf(code));
  content.deselectAll();
  content.activeCellIndex = index;
  content.scrollToItem(index).catch(() => undefined);
}

/** Code comes and goes as a reply streams, so this watches for it. */
export function offerInsertion(root: HTMLElement, panel: NotebookPanel): MutationObserver {
  const observer = new MutationObserver((changes) => {
    const added = changes
      .flatMap(({ addedNodes }) => [...addedNodes])
      .filter((node) => node instanceof Element);
    for (const block of added.flatMap((node) => [node, ...node.querySelectorAll(".ca-code")])) {
      if (!(block instanceof HTMLElement) || !block.matches(".ca-code:not(.ca-insertable)")) continue;
      if (block.closest(".ca-cells")) continue;
      // In a card, anything else is a call's arguments or a file's text.
      if (!block.closest(".ca-prose") && !PYTHON.test(block.dataset.language ?? "")) continue;
      const control = h("button", { type: "button", class: "ca-insert" }, "Insert as cell");
      control.onclick = () => insert(panel, block);
      block.classList.add("ca-insertable");
      block.querySelector(".ca-copy")?.before(control);
    }
  });
  observer.observe(root, { childList: true, subtree: true });
  return observer;
}

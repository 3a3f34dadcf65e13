/** A button under each code cell whose outputs call for it. */
import type { Cell, CodeCell, ICellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";
import { button } from "../dom";
import { agentIcon } from "./icons";

export function agentButton(label: string, action: () => void): HTMLButtonElement {
  const control = button(label, action);
  control.prepend(agentIcon.element({ tag: "span" }));
  return control;
}

export function offerUnder(
  { content }: NotebookPanel,
  applies: (cell: ICellModel) => boolean,
  control: (cell: ICellModel) => HTMLElement,
): void {
  function watch(cell: CodeCell): void {
    let offer: Widget | undefined;
    const update = () => {
      // A cell that has never been in view has no parts yet, and they would go after ours.
      const wanted = !cell.isDisposed && !cell.isPlaceholder() && applies(cell.model);
      if (wanted && !offer) {
        offer = new Widget();
        offer.addClass("ca-fix");
        offer.node.append(control(cell.model));
        (cell.layout as PanelLayout).addWidget(offer);
      } else if (!wanted) {
        offer?.dispose();
        offer = undefined;
      }
    };
    cell.model.outputs.changed.connect(update, cell);
    cell.ready.then(update);
  }

  const watched = new WeakSet<Cell>();
  const scan = () => {
    for (const cell of content.widgets) {
      if (!watched.has(cell) && cell.model.type === "code") watch(cell as CodeCell);
      watched.add(cell);
    }
  };
  content.model?.cells.changed.connect(scan, content);
  scan();
}

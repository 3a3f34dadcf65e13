/** A `%%agent` cell holds words, so it is not coloured as the kernel's language. */
import type { ICellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";

const PROMPT = /^\s*%%agent(\s|$)/;
const WORDS = "text/plain";

export function showPromptsAsWords({ content, context: { model } }: NotebookPanel): void {
  function watch(cell: ICellModel): void {
    if (cell.type !== "code") return;
    const update = () => {
      if (PROMPT.test(cell.sharedModel.getSource())) cell.mimeType = WORDS;
      else if (cell.mimeType === WORDS) cell.mimeType = content.codeMimetype;
    };
    // With `content` as the receiver, closing this view disconnects them.
    cell.contentChanged.connect(update, content);
    // Lab sets it again whenever the kernel names its language.
    cell.mimeTypeChanged.connect(update, content);
    update();
  }
  for (const cell of model.cells) watch(cell);
  model.cells.changed.connect((_, { newValues }) => newValues.filter(Boolean).forEach(watch), content);
}

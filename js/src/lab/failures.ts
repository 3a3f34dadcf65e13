/** "Fix with agent", under each cell that has an error among its outputs. */
import type { ICellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { isCode } from "./document";
import { agentButton, offerUnder } from "./offers";

export const USES_AGENT = /^\s*%%?agent\b/m;

export function hasFailed(cell: ICellModel): boolean {
  if (!isCode(cell) || USES_AGENT.test(cell.sharedModel.getSource())) return false;
  for (let i = cell.outputs.length - 1; i >= 0; i--) {
    const output = cell.outputs.get(i);
    if (output.type === "error") return output.toJSON().ename !== "KeyboardInterrupt";
  }
  return false;
}

export function offerFixes(panel: NotebookPanel, fix: (cell: ICellModel) => void): void {
  offerUnder(panel, hasFailed, (cell) => agentButton("Fix with agent", () => fix(cell)));
}

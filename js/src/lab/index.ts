/** The JupyterLab and Notebook extension. It draws and relays: the agent is in the kernel. */
import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import type { ICellModel } from "@jupyterlab/cells";
import { INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { h } from "../dom";
import { shortIds } from "./document";
import { hasFailed, offerFixes, USES_AGENT } from "./failures";
import { agentIcon } from "./icons";
import { adoptOrphans } from "./orphans";
import { AgentPanel } from "./panel";
import styles from "./panel.css";
import { savedTurns } from "./saved";
import { resultsOf } from "./withheld";

const FIX = "failed. Find the cause, fix the cell and run it.";
const EXPLAIN = "Explain what this cell does, and change nothing:";
const SETTLED_MS = 300;

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
): void {
  const { commands, shell } = app;
  document.head.append(h("style", "", styles));
  const panel = new AgentPanel(notebooks, () => commands.execute("notebook:change-kernel"));
  shell.add(panel, "right", { rank: 50 });
  restorer?.add(panel, panel.id);

  function open(): void {
    shell.activateById(panel.id);
    panel.activate();
  }

  function ask(notebook: NotebookPanel, cell: ICellModel, prompt: (mention: string) => string): void {
    const cells = [...(notebook.model?.cells ?? [])];
    open();
    panel
      .conversation(notebook)
      .submit({ text: prompt(`@cell:${shortIds(cells)[cells.indexOf(cell)]}`), files: [] });
  }
  const fix = (mention: string) => `${mention} ${FIX}`;
  const explain = (mention: string) => `${EXPLAIN} ${mention}`;

  function addCellCommand(id: string, label: string, prompt: typeof fix, applies: typeof hasFailed): void {
    const isEnabled = () => Boolean(notebooks.activeCell && applies(notebooks.activeCell.model));
    commands.addCommand(id, {
      label,
      isEnabled,
      isVisible: isEnabled,
      execute() {
        const { currentWidget, activeCell } = notebooks;
        if (currentWidget && activeCell) ask(currentWidget, activeCell.model, prompt);
      },
    });
    palette?.addItem({ command: id, category: "Agent" });
  }

  commands.addCommand("codeagent:open", {
    label: ({ toolbar }) => (toolbar ? "" : "Open the agent"),
    caption: "Open the agent",
    icon: ({ toolbar }) => (toolbar ? agentIcon : undefined),
    execute: open,
  });
  palette?.addItem({ command: "codeagent:open", category: "Agent" });
  addCellCommand("codeagent:explain-cell", "Explain this cell", explain, () => true);
  addCellCommand("codeagent:fix-cell", "Fix with agent", fix, hasFailed);

  function attend(notebook: NotebookPanel): void {
    offerFixes(notebook, (cell) => ask(notebook, cell, fix));
    adoptOrphans(notebook);
    resultsOf(notebook);
  }
  notebooks.forEach(attend);
  notebooks.widgetAdded.connect((_, notebook) => attend(notebook));

  // This comes just before the cell's own request, so the turn knows from its start that Lab is there.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const owner = notebooks.find(({ content }) => content === notebook);
    if (owner && USES_AGENT.test(cell.model.sharedModel.getSource()))
      panel.conversation(owner).link.hello(false);
  });
  let settling: number | undefined;
  NotebookActions.executed.connect(() => {
    clearTimeout(settling);
    settling = setTimeout(() => {
      if (notebooks.currentWidget) panel.conversation(notebooks.currentWidget).refresh();
    }, SETTLED_MS);
  });
}

const plugins: JupyterFrontEndPlugin<void>[] = [
  {
    id: "codeagent-jupyter:panel",
    description: "The agent's side panel, and the notebook tools.",
    autoStart: true,
    requires: [INotebookTracker],
    optional: [ICommandPalette, ILayoutRestorer],
    activate,
  },
  {
    id: "codeagent-jupyter:saved-turns",
    description: "Draws the agent's saved turns.",
    autoStart: true,
    requires: [IRenderMimeRegistry],
    activate: (_, registry: IRenderMimeRegistry) => registry.addFactory(savedTurns(registry)),
  },
];

export default plugins;

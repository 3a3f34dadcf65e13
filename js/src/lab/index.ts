/** The JupyterLab and Notebook extension. It draws and relays: the agent is in the kernel. */
import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import type { Cell, ICellModel } from "@jupyterlab/cells";
import { INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { h } from "../dom";
import { watchClosed } from "./closed";
import { isCode, shortIds } from "./document";
import { moveDraftsWithFiles } from "./drafts";
import { hasFailed, offerFixes, USES_AGENT } from "./failures";
import { follow } from "./following";
import { agentIcon } from "./icons";
import { offerKeeping } from "./keeping";
import { runningOutputs } from "./live";
import { adoptOrphans } from "./orphans";
import { AgentPanel } from "./panel";
import styles from "./panel.css";
import { promptUnder } from "./prompt-box";
import { showPromptsAsWords } from "./prompts";
import { requestsOf } from "./requests";
import { watchRunning } from "./running";
import { describePictures, savedTurns } from "./saved";
import { Waiting } from "./waiting";
import { resultsOf } from "./withheld";

const FIX = "failed. Find the cause, then replace the cell with a fixed one and run it.";
const EDIT = "Replace this cell, and no other, as follows:";
const EXPLAIN = "Explain what this cell does, and change nothing:";
const SETTLED_MS = 300;

const any = () => true;
const hasOutput = (cell: ICellModel) => isCode(cell) && cell.outputs.length > 0;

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

  function mentionOf(notebook: NotebookPanel, cell: ICellModel): string {
    const cells = [...(notebook.model?.cells ?? [])];
    return `@cell:${shortIds(cells)[cells.indexOf(cell)]}`;
  }

  function ask(notebook: NotebookPanel, cell: ICellModel, prompt: (mention: string) => string): void {
    open();
    panel.conversation(notebook).submitOnce(prompt(mentionOf(notebook, cell)));
  }
  const fix = (mention: string) => `${mention} ${FIX}`;
  const explain = (mention: string) => `${EXPLAIN} ${mention}`;

  type Act = (notebook: NotebookPanel, cell: Cell) => void;
  function addCellCommand(id: string, label: string, applies: typeof hasFailed, act: Act): void {
    const isEnabled = () => Boolean(notebooks.activeCell && applies(notebooks.activeCell.model));
    commands.addCommand(id, {
      label,
      isEnabled,
      isVisible: isEnabled,
      execute() {
        const { currentWidget, activeCell } = notebooks;
        if (currentWidget && activeCell) act(currentWidget, activeCell);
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
  addCellCommand("codeagent:explain-cell", "Explain this cell", any, (notebook, { model }) =>
    ask(notebook, model, explain),
  );
  addCellCommand("codeagent:fix-cell", "Fix with agent", hasFailed, (notebook, { model }) =>
    ask(notebook, model, fix),
  );
  addCellCommand("codeagent:edit-cell", "Edit with agent", any, (notebook, cell) =>
    promptUnder(cell, (text) => ask(notebook, cell.model, (mention) => `${mention} ${EDIT} ${text}`)),
  );
  addCellCommand("codeagent:ask-output", "Ask about this output", hasOutput, (notebook, { model }) => {
    const { composer } = panel.conversation(notebook);
    composer.text = `About the output of ${mentionOf(notebook, model)}: ${composer.text}`;
    open();
  });

  function attend(notebook: NotebookPanel): void {
    offerFixes(notebook, (cell) => ask(notebook, cell, fix));
    offerKeeping(notebook, (cell) => ask(notebook, cell, (mention) => `/keep ${mention}`));
    follow(notebook, () => {
      open();
      panel.conversation(notebook).submitOnce("/resume");
    });
    watchRunning(notebook);
    resultsOf(notebook);
    showPromptsAsWords(notebook);
    requestsOf(notebook);
  }
  adoptOrphans();
  new Waiting(shell, panel);
  watchClosed(app, notebooks);
  moveDraftsWithFiles(app.serviceManager.contents);
  notebooks.forEach(attend);
  notebooks.widgetAdded.connect((_, notebook) => attend(notebook));

  // This comes just before the cell's own request, so the turn knows from its start that Lab is there.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const owner = notebooks.find(({ content }) => content === notebook);
    if (owner) requestsOf(owner).release(cell.model);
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
    description: "Draws the agent's turns, saved and running.",
    autoStart: true,
    requires: [IRenderMimeRegistry],
    activate(_, registry: IRenderMimeRegistry) {
      registry.addFactory(savedTurns(registry));
      registry.addFactory(runningOutputs(registry));
      describePictures(registry);
    },
  },
];

export default plugins;

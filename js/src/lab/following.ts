/** Tells the kernel the order of the cells, and marks those whose turn the model does not know. */
import type { Cell, ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import { PageConfig } from "@jupyterlab/coreutils";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";
import { button, h } from "../dom";
import { isCode } from "./document";
import { Link, outliners } from "./link";
import type { Known, Outline } from "./protocol";

const TURN = /^\s*%%agent(?:[ \t][^\n]*)?\r?\n/;
const SETTLED_MS = 200;
const LEFT = "The model no longer knows this turn. Run the cell to ask again.";
const OTHER = "This turn is not in the current conversation.";
/** A kernel without the agent knows nothing, and cannot say whether there is anything to resume. */
const NOTHING: Omit<Known, "type" | "notebook"> = { cells: [], left: [], offered: true };

function showsTurn(cell: ICellModel): cell is ICodeCellModel {
  return isCode(cell) && cell.outputs.length > 0 && TURN.test(cell.sharedModel.getSource());
}

function outline(context: NotebookPanel["context"]): Outline {
  const { model, localPath, sessionContext } = context;
  const cells = [...model.cells];
  const idsLast = localPath.endsWith(".ipynb") && model.nbformatMinor >= 5;
  const prompts = cells.flatMap(({ id, sharedModel }) => {
    const [, prompt] = sharedModel.getSource().split(TURN, 2);
    return prompt ? [[id, prompt]] : [];
  });
  return {
    type: "outline",
    notebook: sessionContext.session?.id ?? "",
    root: PageConfig.getOption("serverRoot"),
    path: localPath,
    cells: cells.map(({ id }) => id),
    prompts: idsLast ? null : Object.fromEntries(prompts),
  };
}

/** A mark is a widget under its cell, so nothing of it is in the saved file. */
class Marks {
  private readonly link: Link;
  private readonly marks = new WeakMap<Cell, Widget | undefined>();
  private known: typeof NOTHING | undefined;
  private timer: number | undefined;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly resume: () => void,
  ) {
    const { context, sessionContext: session } = panel;
    this.link = new Link(session, (message) => {
      if (message.type === "known" && message.notebook === session.session?.id) this.show(message);
    });
    const changed = () => {
      this.show(this.known);
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.ask(), SETTLED_MS);
    };
    const executed = (_: unknown, { notebook, cell }: { notebook: unknown; cell: Cell }) => {
      if (notebook !== panel.content) return;
      if (this.known === NOTHING && /agent/.test(cell.model.sharedModel.getSource())) changed();
      else this.draw(cell);
    };
    context.model.cells.changed.connect(changed, panel);
    context.pathChanged.connect(changed, panel);
    session.kernelChanged.connect(changed, panel);
    session.connectionStatusChanged.connect((_, status) => status === "connected" && changed(), panel);
    session.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this.show(NOTHING), panel);
    NotebookActions.executed.connect(executed, panel);
    session.ready.then(changed);
  }

  /** No code is run for this: a kernel that has loaded the agent has its comm. */
  private async ask(): Promise<void> {
    if (this.panel.isDisposed) return;
    const isFollowed = this.known && this.known !== NOTHING;
    if (!isFollowed && ![...this.panel.context.model.cells].some(showsTurn)) return;
    const before = this.known;
    const loaded = await this.link.isLoaded();
    if (this.panel.isDisposed) return;
    if (loaded) this.link.send({ ...outline(this.panel.context), ask: true });
    else if (loaded === false && this.known === before) this.show(NOTHING);
  }

  private show(known: typeof NOTHING | undefined): void {
    this.known = known;
    if (this.panel.isDisposed) return;
    for (const cell of this.panel.content.widgets) {
      if (!cell.model.isDisposed && isCode(cell.model) && !this.marks.has(cell)) {
        this.marks.set(cell, undefined);
        cell.model.outputs.changed.connect(() => this.draw(cell), cell);
        cell.ready.then(() => this.draw(cell));
      }
      this.draw(cell);
    }
  }

  private words(cell: ICellModel): string {
    const { known } = this;
    if (!known || !showsTurn(cell) || known.cells.includes(cell.id)) return "";
    if ("executionState" in cell && cell.executionState === "running") return "";
    if (known.left.includes(cell.id)) return LEFT;
    // A prompt that got only an error never was a turn.
    return cell.outputs.get(cell.outputs.length - 1).type === "error" ? "" : OTHER;
  }

  private draw(cell: Cell): void {
    // A cell that has never been in view has no parts yet, and they would go after ours.
    if (cell.isDisposed || cell.model.isDisposed || cell.isPlaceholder()) return;
    const words = this.words(cell.model);
    const offer = words === OTHER && this.known?.offered ? "Resume conversation" : "";
    const old = this.marks.get(cell);
    if ((old?.node.textContent ?? "") === words + offer) return;
    old?.dispose();
    const parts = [h("span", "", words), Boolean(offer) && button(offer, this.resume)];
    const mark = words
      ? new Widget({ node: h("div", { class: "ca-mark", role: "note" }, ...parts) })
      : undefined;
    this.marks.set(cell, mark);
    if (mark) (cell.layout as PanelLayout).addWidget(mark);
  }
}

export function follow(panel: NotebookPanel, resume: () => void): void {
  const { context } = panel;
  outliners.set(context.sessionContext, () => outline(context));
  new Marks(panel, resume);
}

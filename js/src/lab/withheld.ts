/** Connects a notebook's cards to the results that its kernel holds, and writes in those that are kept. */
import type { ICellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import { WithheldResults } from "../components/withheld";
import { isCode } from "./document";
import { Link } from "./link";
import { serveTables } from "./tables";

export const MIME_TYPE = "application/vnd.codeagent.turn+json";

// Set by notebook/withheld.py.
const UNSAVED_CLASS = "codeagent-withheld";

// A notebook can be open in several views.
const notebooks = new Map<NotebookPanel["context"], WithheldResults>();
const views = new Set<NotebookPanel>();

function savedEvents(metadata: unknown): string {
  return String((metadata as Record<string, { events?: string }> | undefined)?.[MIME_TYPE]?.events);
}

function placeOf(key: string, cell: ICellModel): number {
  const outputs = isCode(cell)
    ? Array.from({ length: cell.outputs.length }, (_, i) => cell.outputs.get(i))
    : [];
  return outputs.findIndex(({ metadata }) => savedEvents(metadata).includes(key));
}

/** The results of the notebook that has an output with this key. */
export function resultsWith(key: string): WithheldResults | undefined {
  for (const [{ model }, results] of notebooks) {
    if ([...model.cells].some((cell) => placeOf(key, cell) >= 0)) return results;
  }
  return undefined;
}

/** Only a notebook's own registry can draw its kernel's widgets. */
export function registryOf(results: WithheldResults | undefined) {
  return [...views].find(({ context }) => results && notebooks.get(context) === results)?.content.rendermime;
}

export function resultsOf(panel: NotebookPanel): WithheldResults {
  const { context } = panel;
  if (!views.has(panel)) {
    panel.disposed.connect(() => views.delete(panel));
    serveTables(panel.node, panel.sessionContext);
  }
  views.add(panel);
  const results = notebooks.get(context) ?? connect(panel);
  notebooks.set(context, results);
  return results;
}

function connect({ context }: NotebookPanel): WithheldResults {
  const { model, sessionContext: session } = context;
  const chosen = new Map<string, ICellModel>();

  function keep(key: string, token: string, card: HTMLElement): void {
    // A cell that was copied has the same key.
    const clicked = [...views]
      .flatMap((view) => view.content.widgets)
      .find(({ node }) => node.contains(card));
    const cell = clicked?.model ?? [...model.cells].find((each) => placeOf(key, each) >= 0);
    if (!cell || !isCode(cell)) return;
    chosen.set(key, cell);
    const events: { held?: string; saved?: string }[] = JSON.parse(
      savedEvents(cell.outputs.get(placeOf(key, cell)).metadata),
    );
    const unsaved = events.flatMap(({ held, saved }) => (held && saved !== "all" ? held : []));
    link.send({ type: "keep", key, token, unsaved });
  }

  function write(key: string, kept: IOutput[]): void {
    const cell = chosen.get(key);
    chosen.delete(key);
    // The user may have cleared it since, or run it again.
    if (!cell || cell.isDisposed || !isCode(cell) || placeOf(key, cell) < 0) return;
    const outputs = cell.outputs.toJSON();
    outputs.splice(placeOf(key, cell), 1, ...kept);
    cell.outputs.fromJSON(outputs);
  }

  const results = new WithheldResults((message) => link.send(message), keep);
  const link: Link = new Link(session, (message) => {
    if (message.type === "withheld") results.take(message);
    if (message.type !== "kept") return;
    write(message.key, message.outputs);
    results.refresh(message.key);
  });
  session.kernelChanged.connect(() => {
    results.forget();
    results.askAgain();
  });
  session.connectionStatusChanged.connect((_, status) => status === "connected" && results.askAgain());
  session.statusChanged.connect((_, status) => /restarting|dead/.test(status) && results.forget());
  model.metadataChanged.connect((_, { key }) => key === "widgets" && dropWithheldWidgets(model));
  context.disposed.connect(() => notebooks.delete(context));
  return results;
}

/** "Save Widget State Automatically" writes every widget into the metadata, just before the file is saved. */
function dropWithheldWidgets(model: INotebookModel): void {
  const saved = model.getMetadata("widgets");
  const states: Record<string, { state?: { _dom_classes?: string[] } }> =
    saved?.["application/vnd.jupyter.widget-state+json"]?.state ?? {};
  const dropped = new Set(
    Object.keys(states).filter((id) => states[id]?.state?._dom_classes?.includes(UNSAVED_CLASS)),
  );
  if (!dropped.size) return;
  // This goes on to the widgets inside them, since a set's loop reaches what is added meanwhile.
  for (const id of dropped) {
    for (const [, part] of JSON.stringify(states[id] ?? {}).matchAll(/"IPY_MODEL_([^"]+)"/g))
      dropped.add(part ?? "");
    delete states[id];
  }
  model.setMetadata("widgets", saved);
}

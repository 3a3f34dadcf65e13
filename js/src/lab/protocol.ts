/** What crosses the comm. The other end is codeagent_jupyter/notebook/sidebar/. */
import type { IOutput } from "@jupyterlab/nbformat";
import type { Batch, FromView } from "../components/live-turn";
import type { RowsReply, RowsRequest } from "../components/paging";
import type { Answer } from "../components/question";
import type { ReleaseChoice, WithheldMessage } from "../components/withheld";
import type { Started, TurnEvent } from "../events";
import type { Keep } from "./keeping";

export interface Facts {
  model: string;
  mode: string;
  shield: Started["shield"] | "stopped";
  context_left: number | null;
  cost: number | null;
}

export interface Suggestion {
  text: string;
  detail: string;
  skill?: boolean;
}

export interface Session {
  id: string;
  prompt: string;
  notebook: string;
  modified: number;
  current: boolean;
}

export interface State {
  type: "state";
  facts: Facts | null;
  commands: Suggestion[];
  keys: string[];
  numbers: Record<string, number>;
  running: string | null;
  resumable: Session | null;
}

/** With `ask`, the kernel answers with `Known`. `prompts` are by cell, if the file stores no cell ids. */
export interface Outline {
  type: "outline";
  notebook: string;
  root: string;
  path: string;
  cells: string[];
  prompts: Record<string, string> | null;
  ask?: boolean;
}

/** The `cells` whose turns the model has. Any other in `left` was once in this conversation. */
export interface Known {
  type: "known";
  notebook: string;
  cells: string[];
  left: string[];
  offered: boolean;
}

export interface Framing {
  key: string;
  prompt: string;
  from_cell: boolean;
}

export interface Finished extends Framing {
  events: TurnEvent[];
}

/** Of the framing, a batch of `events` has only the key. */
export interface Live extends Framing {
  type: "live";
  batch: Batch;
}

/** A turn or a team's run that is under way. With no `notebook`, the kernel does not know whose it is. */
export interface Listed {
  key: string;
  notebook: string;
  client: string;
  in_panel: boolean;
  question: { id: string; title: string } | null;
}

/** Where running work was started. `above` has the ids of the cells before it, if the kernel knows them. */
export interface Place {
  type: "cell";
  id: string | null;
  source: string;
  above: string[] | null;
  tab: string;
  request: string;
  /** Whether the cell is still running, which it need not be for a team. */
  blocks: boolean;
  /** The cell's execution count, which Jupyter tells only the page that ran it. */
  count: number;
  outputs: Pick<IOutput, "data" | "metadata">[];
}

export type FromWork = Batch | Place | { type: "team"; html: string; can_stop: boolean };
export type ToWork = FromView | { type: "cell" };

export interface Cell {
  id: string;
  type: string;
  source: string;
}

/** `expected` is the source that the cell must still have. */
export type Action =
  | Keep
  | { action: "read"; start: number; cell: string }
  | { action: "locate"; cell: string | null; expected: string | null }
  | { action: "insert"; after: string | null; cell: Cell; was?: string }
  | { action: "replace"; cell: string; expected: string; source: string }
  | { action: "delete"; cell: string; expected: string }
  | { action: "begin" | "take-back"; cell: string; expected: string; run: string; was?: string };

/** An output, or a message that changes outputs, with the message's type as its `output_type`. */
export interface OutputMessage {
  output_type?: string;
  wait?: boolean;
  transient?: { display_id?: string };
}

/** What a cell's run has sent since its last `version`, or with `whole`, all that it has sent. */
export interface Outputs {
  action: "outputs";
  cell: string;
  expected: string;
  version: number;
  whole?: boolean;
  running: boolean;
  count: number | null;
  messages: OutputMessage[];
}

export type Step = { id: string } & (Action | Outputs);

/** A change comes with the page's own `clock`, as it was just before. */
export type Request = { id: string; clock?: number } & (
  | Action
  | Outputs
  | { action: "clock" }
  | { action: "has"; version: number }
  | { action: "restore"; steps: Step[] }
);

export type FromKernel =
  | State
  | Known
  | Live
  | { type: "running"; work: Listed[] }
  | { type: "work"; key: string; message: FromWork }
  | WithheldMessage
  | RowsReply
  | { type: "kept"; key: string; outputs: IOutput[] }
  | { type: "turns"; turns: Finished[] }
  | { type: "mentions"; prefix: string; items: Suggestion[] }
  | { type: "sessions"; sessions: Session[] }
  | ({ type: "request"; tab: string; notebook: string } & Request);

export type ToKernel =
  | Outline
  | { type: "hello"; notebook: string; tab: string; watch: boolean; draws: true }
  | { type: "work"; key: string; notebook: string; tab: string; message: ToWork }
  | { type: "catch-up" | "saved"; has: Record<string, number> }
  | { type: "sync" | "stop" | "sessions" }
  | { type: "withheld"; key: string }
  | ReleaseChoice
  | RowsRequest
  | { type: "keep"; key: string; token: string; unsaved: string[] }
  | { type: "fetch"; keys: string[] }
  | { type: "mentions"; prefix: string }
  | { type: "upload"; id: string; data: string }
  | ({ type: "answer" } & Answer)
  | { type: "reply"; id: string; result?: unknown; error?: string };

/** The JSON form of core/events.py and core/artifacts.py. */

export interface Artifact {
  schema: string;
  version: number;
  kind: string;
  icon: string;
  title: string;
  payload: unknown;
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  cost: number | null;
}

export interface Started {
  type: "started";
  model: string;
  mode: string;
  shield: "off" | "on" | "strict";
}

export interface Note {
  number: number;
  call_id: string;
  tool: string;
  subject: string;
}

export interface Status {
  type: "status";
  text: string;
  fraction: number | null;
  countdown: number | null;
}

export interface ToolPreview {
  type: "tool_preview";
  call_id: string;
  name: string;
  arguments: Record<string, unknown>;
  summary: string;
  view: Artifact;
  parent: string;
}

export interface Option {
  id: string;
  label: string;
  detail: string;
  input: "line" | "code" | "secret" | null;
  placeholder: string;
  initial: string;
}

export interface Question {
  type: "question";
  title: string;
  options: Option[];
  text: string;
  approval: boolean;
  id: string;
  token: string;
}

export interface ToolFinished {
  type: "tool_result";
  call_id: string;
  name: string;
  status: "ok" | "error" | "denied" | "interrupted";
  value: string;
  artifacts: Artifact[];
  seconds: number;
  withheld: string;
  /** Not in a turn that was stored or saved. */
  unsent?: Artifact[];
  /** The key under which the kernel holds a withheld result. */
  held?: string;
  saved?: "none" | "pictures" | "all";
}

export interface End {
  type: "end";
  stop_reason: "done" | "round_limit" | "output_limit" | "cost_limit" | "refused" | "interrupted" | "error";
  usage: Usage;
  context_left?: number | null;
  seconds: number;
  message: string;
}

export type TurnEvent =
  | Started
  | { type: "text" | "reasoning"; text: string }
  | { type: "cited"; notes: Note[] }
  | { type: "retracted" | "stopping" }
  | Status
  | { type: "notice"; text: string; level: "info" | "warning" }
  | ToolPreview
  | Question
  | { type: "answered"; id: string; choice: string | null }
  | { type: "tool_started"; call_id: string; reason: string }
  | { type: "delegated"; call_id: string; label: string }
  | { type: "tool_output"; call_id: string; text: string }
  | ToolFinished
  | { type: "usage"; usage: Usage; context_left?: number | null }
  | End;

export interface Answer {
  id: string;
  token: string;
  choice: string;
  text: string;
}

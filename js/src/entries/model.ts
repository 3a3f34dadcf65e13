/** The part of anywidget's model that we use, and what the kernel sends through it. */
import type { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import type { Kernel } from "@jupyterlab/services";
import type { Batch } from "../components/live-turn";
import type { RowsReply } from "../components/paging";
import type { WithheldMessage } from "../components/withheld";

export type Message =
  | { type: "bundle"; hash: string; source: string }
  | { type: "roll-call" }
  | WithheldMessage
  | RowsReply
  | Batch;

/** ipywidgets' own model, of which anywidget hands over a part. */
interface WholeModel {
  comm?: {
    on_msg(listen: (message: { content: { data: { method: string; content: Message } } }) => void): void;
  };
  trigger(event: "msg:custom", message: Message): void;
}

export interface Model {
  widget_manager?: {
    get_model(id: string): Promise<WholeModel | undefined>;
    rendermime?: IRenderMimeRegistry;
    kernel?: Kernel.IKernelConnection | null;
  };
  get(name: "bundle_hash" | "comm_id"): string;
  send(message: { type: string; key?: string }): void;
  on(name: "msg:custom" | "comm_live_update", listener: (message: Message) => void): void;
  off(name: "msg:custom" | "comm_live_update", listener: (message: Message) => void): void;
}

export interface View {
  model: Model;
  el: HTMLElement;
}

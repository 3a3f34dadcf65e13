/** Asks the kernel for a table's other rows. The other end is notebook/tables.py. */

export type Marks = [row: number, column: number, kind: "held" | "replaced", reason: string][];

export interface RowsRequest {
  type: "rows";
  id: string;
  key: string;
  start: number;
  count: number;
  column: number | null;
  descending: boolean;
  names: string[];
}

/** Either `rows` or a `problem`. Unless `is_copy`, they are from the variable as it is now. */
export interface RowsReply {
  type: "rows";
  id: string;
  rows?: (null | boolean | number | string)[][];
  is_copy?: boolean;
  marks?: Marks;
  /** For rows from a new run of a query: the first one's position, and the number of all. */
  rerun?: [start: number, total: number] | null;
  problem?: string;
  gone?: boolean;
}

type Wanted = Omit<RowsRequest, "type" | "id">;
type Asking = CustomEvent<{ request: RowsRequest; taken?: true }>;

const EVENT = "codeagent-rows";
const waiting = new Map<string, (reply: RowsReply) => void>();

/** The request goes up the page, to whatever around the table has a kernel. */
export function askForRows(table: Element, wanted: Wanted): Promise<RowsReply> {
  const request: RowsRequest = { type: "rows", id: Math.random().toString(36).slice(2), ...wanted };
  return new Promise((resolve) => {
    waiting.set(request.id, resolve);
    const event: Asking = new CustomEvent(EVENT, { bubbles: true, detail: { request } });
    table.dispatchEvent(event);
    if (!event.detail.taken) noRows(request, "No kernel is connected here.");
  });
}

/** Send on the requests of the tables inside an element. Each must end in `takeRows` or `noRows`. */
export function serveRows(element: Element, send: (request: RowsRequest) => void): void {
  element.addEventListener(EVENT, (event) => {
    const { detail } = event as Asking;
    event.stopPropagation();
    detail.taken = true;
    send(detail.request);
  });
}

export function takeRows(reply: RowsReply): void {
  waiting.get(reply.id)?.(reply);
  waiting.delete(reply.id);
}

export function noRows({ id }: RowsRequest, problem: string): void {
  takeRows({ type: "rows", id, problem, gone: true });
}

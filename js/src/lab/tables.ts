/** Connects the tables inside an element to a notebook's kernel. */
import type { ISessionContext } from "@jupyterlab/apputils";
import { noRows, serveRows, takeRows } from "../components/paging";
import { Link } from "./link";

export function serveTables(element: Element, session: ISessionContext): void {
  const link = new Link(session, (message) => message.type === "rows" && takeRows(message));
  serveRows(element, async (request) => {
    link.send(request);
    // A kernel answers in order, so by now it has answered, unless it never had the table.
    const isLoaded = await link.isLoaded();
    if (!isLoaded) noRows(request, "The kernel no longer holds this table.");
  });
}

/** Leads the user to each question that waits: a mark on its tab, and a notification while it is out of sight. */
import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import type { CodeCell } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import type { Title, Widget } from "@lumino/widgets";
import { h } from "../dom";
import { visible } from "../text";
import { LiveView } from "./live";
import type { AgentPanel } from "./panel";
import { running, type Work, watchers } from "./running";

const LOOK_MS = 250;
// A card that is only now being drawn, or is scrolled past, needs no notification.
const LOOKS_UNSEEN = 3;
const LOOKS_AFTER_SHOW = 20;
const TAB_MARK = "ca-asks";
const PAGE_MARK = "\u25cf ";

interface Asked {
  id: string;
  unseen: number;
  notification?: string | undefined;
  /** For this many more looks, scroll to it: a cell or the panel may first have to be drawn. */
  seeking: number;
}

/** Its first button shows, or the user is typing in it. */
function isInSight(form: Element): boolean {
  const button = form.querySelector("button") ?? form;
  const { left, bottom } = button.getBoundingClientRect();
  return form.matches(":focus-within") || document.elementsFromPoint(left + 4, bottom - 4).includes(button);
}

function mark(title: Title<Widget>, marked: boolean): void {
  const names = title.className.split(" ").filter((name) => name && name !== TAB_MARK);
  title.className = [...names, ...(marked ? [TAB_MARK] : [])].join(" ");
}

export function notify(notebook: string, question: string, show: () => void): string {
  const title = visible(question.replaceAll("`", "")).textContent;
  const callback = (event: MouseEvent) => {
    // It is taken away once the card is in sight.
    event.preventDefault();
    show();
  };
  return Notification.info(`The agent is waiting in ${notebook}: ${title}`, {
    autoClose: false,
    actions: [{ label: "Show", displayType: "accent", callback }],
  });
}

export class Waiting {
  private readonly asked = new Map<Work, Asked>();
  /** Turns whose output has gone, which the side panel draws instead. */
  private readonly strays = new Map<Work, { view: LiveView; element: HTMLElement }>();
  private marked = new Set<Title<Widget>>();
  private timer: number | undefined;

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly side: AgentPanel,
  ) {
    watchers.add(() => this.update());
  }

  private update(): void {
    const isRunning = (work: Work) => running.get(work.key) === work;
    for (const [work, { id, notification }] of this.asked) {
      if (isRunning(work) && work.question?.id === id) continue;
      if (notification) Notification.dismiss(notification);
      this.asked.delete(work);
    }
    for (const [work, { view }] of this.strays) {
      if (isRunning(work)) view.update();
      else this.dropStray(work);
    }
    for (const work of running.values())
      if (work.question && !this.asked.has(work))
        this.asked.set(work, { id: work.question.id, unseen: 0, seeking: 0 });
    clearInterval(this.timer);
    if (this.asked.size) this.timer = setInterval(() => this.look(), LOOK_MS);
    this.mark();
  }

  private look(): void {
    for (const [work, asked] of this.asked) {
      const { panel } = work.owner;
      if (!panel || !work.question) continue;
      if (!work.inPanel) this.place(work, panel);
      const forms = this.forms(work, panel);
      if (forms.some(isInSight)) {
        if (asked.notification) Notification.dismiss(asked.notification);
        Object.assign(asked, { unseen: 0, seeking: 0, notification: undefined });
      } else if (asked.seeking) {
        asked.seeking--;
        for (const form of forms) form.scrollIntoView({ block: "center" });
      } else if (++asked.unseen >= LOOKS_UNSEEN) {
        asked.notification ??= notify(panel.title.label, work.question.title, () => this.show(work, asked));
      }
    }
    this.mark();
  }

  private forms(work: Work, panel: NotebookPanel): Element[] {
    const places = work.inPanel ? [this.side.conversation(panel).element] : [...work.views];
    return places.flatMap((place) => [...place.querySelectorAll(".ca-question")]);
  }

  private place(work: Work, panel: NotebookPanel): void {
    if (work.cell) this.dropStray(work);
    else if (!this.strays.has(work)) {
      const view = new LiveView(work, true);
      const heading = h("div", "ca-prompt", h("small", "", "From a cell whose output is not on this page"));
      const element = h("div", "ca-exchange", heading, view.element);
      this.side.conversation(panel).showStray(element);
      this.strays.set(work, { view, element });
    }
  }

  private dropStray(work: Work): void {
    this.strays.get(work)?.view.dispose();
    this.strays.get(work)?.element.remove();
    this.strays.delete(work);
  }

  private show(work: Work, asked: Asked): void {
    const { panel } = work.owner;
    if (!panel) return;
    asked.seeking = LOOKS_AFTER_SHOW;
    this.shell.activateById(panel.id);
    const { content } = panel;
    const model = work.cell;
    const index = content.widgets.findIndex((each) => each.model === model);
    const cell = content.widgets[index] as CodeCell | undefined;
    if (!cell) {
      if (!this.side.isVisible) this.shell.activateById(this.side.id);
      return;
    }
    if (cell.isHidden) NotebookActions.expandParent(cell, content);
    cell.outputHidden = false;
    content.scrollToItem(index, "end").catch(() => undefined);
  }

  /** Notebook 7 has no tabs of its own, and the browser's tab may be in the background. */
  private mark(): void {
    const waiting = [...this.asked.keys()];
    const titles = new Set<Title<Widget>>(
      waiting.flatMap(({ owner }) => [...owner.panels].map((p) => p.title)),
    );
    if (waiting.some((work) => work.inPanel || this.strays.has(work))) titles.add(this.side.title);
    for (const title of new Set([...this.marked, ...titles])) mark(title, titles.has(title));
    this.marked = titles;
    if (document.title.startsWith(PAGE_MARK) !== waiting.length > 0)
      document.title = waiting.length ? PAGE_MARK + document.title : document.title.slice(PAGE_MARK.length);
  }
}

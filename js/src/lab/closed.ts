/** Listens to the kernel of a notebook that was closed in the middle of a turn, for as long as that runs. */
import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import type { INotebookTracker } from "@jupyterlab/notebook";
import type { Session } from "@jupyterlab/services";
import { ours } from "./link";
import { running, SILENT_MS, watchers } from "./running";
import { notify } from "./waiting";

// Under the id of each session that had running work when it was last heard. It outlasts a reload.
const BUSY = "codeagent-jupyter:running:";

/** Returns the way to stop listening. `over` is called once nothing runs. */
function listen(app: JupyterFrontEnd, session: Session.IModel, over: () => void): () => void {
  if (!session.kernel) return () => {};
  const kernel = app.serviceManager.kernels.connectTo({ model: session.kernel, handleComms: false });
  const open = () => app.commands.execute("docmanager:open", { path: session.path });
  let shown: { question: string; notification: string } | undefined;
  let heard = performance.now();
  kernel.iopubMessage.connect((_, message) => {
    const said = ours(message);
    if (said?.type !== "running") return;
    heard = performance.now();
    const [question] = said.work.flatMap((work) => work.question ?? []);
    if (question?.id !== shown?.question) {
      if (shown) Notification.dismiss(shown.notification);
      shown = question && { question: question.id, notification: notify(session.name, question.title, open) };
    }
    if (!said.work.length) over();
  });
  const isSilent = () => kernel.status === "idle" && performance.now() - heard > SILENT_MS;
  const timer = setInterval(() => isSilent() && over(), SILENT_MS);
  return () => {
    clearInterval(timer);
    if (shown) Notification.dismiss(shown.notification);
    kernel.dispose();
  };
}

export function watchClosed(app: JupyterFrontEnd, notebooks: INotebookTracker): void {
  const { sessions } = app.serviceManager;
  const listening = new Map<string, () => void>();

  function update(): void {
    const closed = [...sessions.running()].filter(
      ({ id, path }) =>
        sessionStorage.getItem(BUSY + id) &&
        !notebooks.find(({ context }) => !context.isDisposed && context.path === path),
    );
    for (const [id, stop] of listening) {
      if (closed.some((session) => session.id === id)) continue;
      listening.delete(id);
      stop();
    }
    for (const session of closed.filter(({ id }) => !listening.has(id))) {
      const over = () => {
        sessionStorage.removeItem(BUSY + session.id);
        update();
      };
      listening.set(session.id, listen(app, session, over));
    }
  }

  watchers.add(() => {
    const busy = new Set([...running.values()].map(({ owner }) => owner.context));
    notebooks.forEach(({ context }) => {
      const id = !context.isDisposed && context.sessionContext.session?.id;
      if (id && busy.has(context)) sessionStorage.setItem(BUSY + id, "yes");
      else if (id) sessionStorage.removeItem(BUSY + id);
    });
    update();
  });
  notebooks.widgetAdded.connect(update);
  Promise.all([app.restored, sessions.ready]).then(() => {
    sessions.runningChanged.connect(update);
    update();
  });
}

/** The way to one notebook's kernel. */
import type { ISessionContext } from "@jupyterlab/apputils";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import type { FromKernel, Outline, ToKernel } from "./protocol";

// A fixed id, because a reloaded page cannot open a comm while a turn has the kernel.
const COMM = "codeagent-sidebar";
// An expression, so that its failure does not become the user's last error.
// Not through IPython's extension manager, or the user's own %load_ext would say "already loaded".
const LOAD =
  "__import__('importlib').invalidate_caches() or " +
  "__import__('codeagent_jupyter').load_ipython_extension(get_ipython())";
const RUN = "__import__('importlib').import_module('codeagent_jupyter.notebook.sidebar.running').run()";
const UNSEEN = { silent: true, store_history: false, allow_stdin: false, stop_on_error: false };

const TAB_KEY = "codeagent-jupyter:tab";

/** Outlasts a reload. It is stored only between two pages, since "Duplicate tab" copies the store. */
export const TAB = sessionStorage.getItem(TAB_KEY) ?? Math.random().toString(36).slice(2);
sessionStorage.removeItem(TAB_KEY);
addEventListener("pagehide", () => sessionStorage.setItem(TAB_KEY, TAB));

/** How to describe the notebook of each session. */
export const outliners = new WeakMap<ISessionContext, () => Outline>();

export interface Failure {
  ename: string;
  evalue: string;
}

/** What the kernel says to us in this message, if anything. */
export function ours(message: KernelMessage.IMessage): FromKernel | undefined {
  const isOurs = KernelMessage.isCommMsgMsg(message) && message.content.comm_id === COMM;
  return isOurs ? (message.content.data as unknown as FromKernel) : undefined;
}

export class Link {
  constructor(
    private readonly context: ISessionContext,
    receive: (message: FromKernel) => void,
  ) {
    context.iopubMessage.connect((_, message) => {
      const said = ours(message);
      if (said) receive(said);
    });
  }

  get kernel(): Kernel.IKernelConnection | undefined {
    const kernel = this.context.session?.kernel;
    return kernel && !kernel.isDisposed && kernel.status !== "dead" ? kernel : undefined;
  }

  /** From the kernel's spec, since a busy kernel does not answer for itself. */
  get language(): string {
    const spec = this.context.specsManager.specs?.kernelspecs[this.kernel?.name ?? ""];
    return spec?.language || "python";
  }

  get isPython(): boolean {
    return /^python/i.test(this.language);
  }

  send(data: ToKernel): void {
    const { kernel } = this;
    if (!kernel || !this.isPython) return;
    kernel.sendShellMessage(
      KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
        msgType: "comm_msg",
        channel: "shell",
        session: kernel.clientId,
        username: kernel.username,
        content: { comm_id: COMM, data: data as never },
      }),
    );
  }

  /** A new page holds its messages for 3 s while a busy kernel does not say who it is. This one has spoken. */
  sendWaiting(): void {
    (this.kernel as { _sendPending?(): void } | undefined)?._sendPending?.();
  }

  /** Tell the kernel that this page has the notebook, and its outline. With `watch`, it sends the conversation. */
  hello(watch: boolean): void {
    const outline = outliners.get(this.context)?.();
    if (outline) this.send(outline);
    this.send({ type: "hello", notebook: this.context.session?.id ?? "", tab: TAB, watch, draws: true });
  }

  /** Whether the kernel has loaded the extension, once it is free to say. Undefined if it cannot be asked. */
  async isLoaded(): Promise<boolean | undefined> {
    const reply = await this.kernel?.requestCommInfo({ target_name: COMM }).catch(() => undefined);
    return reply?.content.status === "ok" ? COMM in reply.content.comms : undefined;
  }

  /** Load the extension and say hello. It rejects if the kernel goes away. */
  async load(): Promise<Failure | undefined> {
    for (;;) {
      const future = this.execute({ code: "", user_expressions: { load: LOAD } });
      // At once, since a running turn takes our messages and leaves the request in the queue.
      this.hello(true);
      // Not `done`, which also waits for "idle". That can be lost just after the kernel has started.
      const { content } = await new Promise<KernelMessage.IExecuteReplyMsg>((resolve, reject) => {
        future.onReply = resolve;
        future.done.catch(reject);
      });
      if (content.status === "error") return content;
      // Anything else is "aborted": a cell ahead of the request failed.
      if (content.status !== "ok") continue;
      const outcome = content.user_expressions.load as unknown as { status: string } & Failure;
      return outcome.status === "ok" ? undefined : outcome;
    }
  }

  /** A request like a cell's: it queues with them, shows the kernel as busy and can be interrupted. */
  run(prompt: string, files: { id: string; name: string }[]) {
    return this.execute({ code: RUN }, { codeagent: { prompt, files } });
  }

  private execute(content: KernelMessage.IExecuteRequestMsg["content"], metadata = {}) {
    if (!this.kernel) throw new Error("The kernel has gone.");
    return this.kernel.requestExecute({ ...UNSEEN, ...content }, true, metadata);
  }
}

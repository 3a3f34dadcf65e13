"""Real JupyterLab in Chromium. Tests get it from the fixtures in tests/browser/conftest.py.

    def test_something(lab):
        lab.model.script(calls("RunPython", code="x = 1"), says("Done."))
        notebook = lab.open("%%agent\\nSet x", "print(x)")
        notebook.run_all()
        notebook.button("Allow").click()
        expect(notebook.output(1)).to_have_text("1")

`open` loads the extension, and cells count from 0.
"""

import copy
import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.kernel import kernel_environ
from tests.support.model_server import ModelServer

TIMEOUT_MS = 60_000
# Lab as `codeagent demo` starts it. Neither it nor Chromium may go online.
RUN_LAB = "import sys; from codeagent_jupyter.terminal.demo import run_lab; run_lab(sys.argv[1:])"
LAB_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    # How often the server looks for a kernel that has died.
    "--KernelRestarter.time_to_dead=0.5",
]
CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
LAB_SETTINGS = {
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}

# On a loaded machine, a first widget can take longer than a turn waits for it.
LOAD = """%load_ext codeagent_jupyter
from codeagent_jupyter.notebook import live as _live
_live.PATIENCE_SECONDS.update(notebook=60, loading=60)
"""
# A request to a kernel that is starting can be lost, or its "idle" can, so ask until one comes back whole.
UNTIL_IT_ANSWERS = """
for (let tries = 1; ; tries++) {
    const kernel = panel.sessionContext.session.kernel;
    const done = kernel.requestExecute({ code: "", silent: true }).done.then(() => true, () => false);
    const pause = new Promise((resolve) => setTimeout(resolve, 3000));
    if (await Promise.race([done, pause])) break;
    await pause;
    if (tries % 5 === 0) await kernel.reconnect();
}
"""

# A notification slides in and out for a second each way, and cannot be clicked meanwhile.
NO_SLIDING = """addEventListener("DOMContentLoaded", () => {
    const style = document.head.appendChild(document.createElement("style"));
    style.textContent = ".Toastify__toast { animation-duration: 1ms !important }";
})"""

# A line of a stack trace that is in the extension, the widget or a saved turn's script.
OUR_FRAME = re.compile(r"^(\s+at |\S*@).*\bcodeagent-jupyter/", re.MULTILINE)

expect.set_options(timeout=TIMEOUT_MS)


def _launch(playwright):
    if os.environ.get("CODEAGENT_TEST_BROWSER") == "firefox":
        # A stock Firefox, over WebDriver BiDi. With no DNS, it reaches none of its own services.
        offline = {"network.dns.disabled": True}
        path = shutil.which("firefox")
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=offline
        )
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS)


class Lab:
    """One server, one page and one scripted `model`. `folder` is the project, `home` is CODEAGENT_HOME."""

    def __init__(self, root):
        self.folder, self.home, self._jupyter = root / "project", root / "home", root / "jupyter"
        self._numbers = itertools.count(1)
        self.page_errors = []

    def __enter__(self):
        for folder in (self.folder / ".codeagent", self.home):
            folder.mkdir(parents=True)
        with ExitStack() as stack:
            self.model = stack.enter_context(ModelServer())
            self._start_server(stack)
            self.browser = _launch(stack.enter_context(sync_playwright()))
            stack.callback(self.browser.close)
            self.page = self.new_page(viewport={"width": 1280, "height": 1000})
            self._log_in()
            self._wait_for_page()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def new_page(self, **options):
        """A page whose errors go to `page_errors`. Lab and anywidget catch many, and only log them."""
        # Without a GPU, a spinner keeps a core busy.
        page = self.browser.new_page(reduced_motion="reduce", **options)
        page.add_init_script(NO_SLIDING)
        page.set_default_timeout(TIMEOUT_MS)
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: self.page_errors.append(error.stack or error.message))
        page.on("console", lambda line: line.type == "error" and self.page_errors.append(line.text))
        return page

    @contextmanager
    def second_page(self):
        """This Lab in another browser, with a workspace of its own."""
        other = copy.copy(self)
        with self.new_page(viewport=self.page.viewport_size) as other.page:
            other.page.context.add_cookies(self.page.context.cookies())
            other.page.goto(f"{self.url}lab/workspaces/second?reset")
            other._wait_for_page()
            yield other

    def our_errors(self):
        """Lab and ipywidgets throw some of their own, such as for every notebook that has no kernel."""
        return [stack for stack in self.page_errors if OUR_FRAME.search(stack)]

    def open(self, *cells, load=True):
        """A new notebook of these code cells, with a kernel of its own."""
        name = f"notebook-{next(self._numbers)}.ipynb"
        document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(document, self.folder / name)
        notebook = self.open_file(name)
        notebook.wait_for_kernel()
        notebook.execute(LOAD if load else "pass")
        return notebook

    def open_file(self, name, kernel=True):
        """Open a notebook that is in `folder`."""
        self.evaluate(
            """async ([path, kernel]) => {
                const kernelPreference = kernel ? {} : { shouldStart: false, canStart: false };
                const options = { path, kernelPreference };
                const panel = await jupyterapp.commands.execute("docmanager:open", options);
                await panel.context.ready;
                await panel.revealed;
                if (kernel) await panel.sessionContext.ready;
                // Commands go to the widget in front, and Lab moves the focus a frame or more later.
                while (jupyterapp.shell.currentWidget !== panel) {
                    jupyterapp.shell.activateById(panel.id);
                    await new Promise(requestAnimationFrame);
                }
            }""",
            [name, kernel],
        )
        return Notebook(self, name)

    def evaluate(self, function, argument=None):
        """Playwright's own `evaluate` waits for a promise with no time-out."""
        late = f"new Promise((_, fail) => setTimeout(fail, {TIMEOUT_MS}, new Error('Lab did not answer')))"
        return self.page.evaluate(f"(argument) => Promise.race([({function})(argument), {late}])", argument)

    def command(self, name, **arguments):
        """Start one of Lab's commands, and do not wait for it."""
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def set_theme(self, theme):
        """`Light` or `Dark`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def copy_with(self, button):
        """Click Copy, and return the clipboard. It says "Copied" too briefly to be polled for."""
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        button.evaluate(
            """(button) => { window.said = new Promise((resolve) => {
                new MutationObserver(() => resolve(button.textContent)).observe(button, { childList: true });
            }) }"""
        )
        button.click()
        assert self.evaluate("() => said") == "Copied"
        return self.evaluate("() => navigator.clipboard.readText()")

    def reload(self):
        self.page.reload()
        self._wait_for_page()

    def reload_empty(self):
        """A fresh page with nothing open. A reload may restore, and so draw, what was just closed."""
        self.close_all()
        self.page.goto(f"{self.url}lab?reset")
        self._wait_for_page()

    @contextmanager
    def without_extension(self):
        """A fresh page that lacks our extension, so that a turn is a widget."""
        files = "**/extensions/codeagent-jupyter/**"
        self.page.route(files, lambda route: route.abort())
        self.reload_empty()
        yield
        self.page.unroute(files)
        self.reload_empty()

    def close_all(self):
        """Close every document unsaved, and shut every kernel down."""
        self.evaluate(
            """async () => {
                const sessions = jupyterapp.serviceManager.sessions;
                for (const widget of [...jupyterapp.shell.widgets("main")]) {
                    if (widget.context) widget.dispose();
                }
                await sessions.shutdownAll();
            }"""
        )

    def reset(self):
        """Leave nothing for the next test, and fail if our JavaScript threw."""
        self.close_all()
        self.page.evaluate("() => { jupyterapp.shell.collapseRight(); sessionStorage.clear() }")
        ours = self.our_errors()
        # pytest shows this if the test failed.
        sys.stdout.writelines(f"{stack}\n\n" for stack in self.page_errors)
        for kept in (self.model.replies, self.model.requests, self.model.headers, self.page_errors):
            kept.clear()
        for folder in (self.home, self.folder / ".codeagent"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
        if self.page.locator("body").get_attribute("data-jp-theme-light") == "false":
            self.set_theme("Light")
        assert not ours, "\n\n".join(ours)

    def _start_server(self, stack):
        self._token = secrets.token_hex(16)
        environ = self._environ() | {"JUPYTER_TOKEN": self._token}
        self._run(stack, [sys.executable, "-c", RUN_LAB, *LAB_OPTIONS], self.folder, environ)

    def _log_in(self):
        self.url = self._wait_for_server()
        self.page.goto(f"{self.url}lab?token={self._token}")

    def _environ(self):
        for name, values in LAB_SETTINGS.items():
            path = self._jupyter / "settings" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        return kernel_environ(self.home, self.model) | {
            "IPYTHONDIR": str(self._jupyter / "ipython"),
            "JUPYTER_CONFIG_DIR": str(self._jupyter / "config"),
            "JUPYTER_DATA_DIR": str(self._jupyter / "data"),
            "JUPYTER_RUNTIME_DIR": str(self._jupyter / "runtime"),
            "JUPYTERLAB_SETTINGS_DIR": str(self._jupyter / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(self._jupyter / "workspaces"),
        }

    def _run(self, stack, command, folder, environ):
        self.log = self._jupyter / "server.log"
        self._server = subprocess.Popen(
            command,
            cwd=folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(self.log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(self._server.wait, 30)
        stack.callback(self._server.terminate)

    def _wait_for_server(self):
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while time.monotonic() < deadline and self._server.poll() is None:
            for path in self._jupyter.glob("runtime/jpserver-*.json"):
                if (text := path.read_text()).endswith("}"):
                    return json.loads(text)["url"]
            time.sleep(0.05)
        raise AssertionError(f"JupyterLab did not start:\n{self.log.read_text()}")

    def _wait_for_page(self):
        self.page.wait_for_function("window.jupyterapp")
        self.evaluate("async () => { await jupyterapp.restored }")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


class Notebook7(Lab):
    """Jupyter Notebook, where a page has one document."""

    def open_file(self, name, kernel=True):
        if self.page.url != f"{self.url}notebooks/{name}":
            self.page.goto(f"{self.url}notebooks/{name}")
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget")
        self.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.ready")
        return Notebook(self, name)

    def close_all(self):
        self.page.goto(f"{self.url}tree")
        self._wait_for_page()
        self.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")


class Notebook:
    """The notebook in front. Its locators are Playwright's, to be used with `expect`."""

    def __init__(self, lab, name):
        self.lab, self.page, self.name = lab, lab.page, name
        self.panel = self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")

    def cell(self, index):
        return self.panel.locator(".jp-Cell").nth(index)

    def output(self, index):
        """All of a cell's output."""
        return self.cell(index).locator(".jp-OutputArea").first

    def live(self, index=0):
        """The widget of a running turn."""
        return self.cell(index).locator(".ca-turn")

    def finished(self, index=0):
        """The static output of a finished turn."""
        return self.cell(index).locator(".ca-saved")

    def button(self, name):
        """A button in any output, by its exact accessible name."""
        return self.panel.locator(".jp-OutputArea").get_by_role("button", name=name, exact=True)

    def run(self, index):
        """Start one cell."""
        self._evaluate("panel.content.activeCellIndex = argument", index)
        self.lab.command("notebook:run-cell")

    def run_all(self):
        self.lab.command("notebook:run-all-cells")

    def interrupt(self):
        """Jupyter's own Stop."""
        self.lab.command("notebook:interrupt-kernel")

    def restart(self):
        self._evaluate("await panel.sessionContext.restartKernel()")

    def wait_for_kernel(self):
        self._evaluate(UNTIL_IT_ANSWERS)

    @contextmanager
    def disconnected(self):
        """The kernel's socket is closed, and no new one opens."""
        self._evaluate(
            """const kernel = panel.sessionContext.session.kernel;
            window.realCreateSocket = kernel._createSocket;
            kernel._createSocket = () => {};
            kernel._ws.close();"""
        )
        yield
        self._evaluate(
            """const kernel = panel.sessionContext.session.kernel;
            kernel._createSocket = realCreateSocket;
            kernel._createSocket();"""
        )

    def wait_until_idle(self):
        """Until no cell is running or queued."""
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget.content.widgets.every(c => c.model.executionState !== 'running')"
        )

    def execute(self, code):
        """Run code in the kernel, outside any cell, and return what it prints."""
        reply, printed = self._evaluate(
            """const kernel = panel.sessionContext.session.kernel;
            for (;;) {
                const future = kernel.requestExecute({ code: argument, store_history: false });
                let printed = "";
                future.onIOPub = (message) => { printed += message.content.text ?? "" };
                const reply = (await future.done).content;
                if (reply.status !== "aborted") return [reply, printed];
            }""",
            code,
        )
        assert reply["status"] == "ok", reply
        return printed

    def value(self, expression):
        """The repr of an expression in the kernel."""
        return self.execute(f"print(repr(({expression})), end='')")

    def send_to_widget(self, widget_id, data):
        """Send a comm message from this page, as a widget's own code would."""
        self._evaluate(
            """const kernel = panel.sessionContext.session.kernel;
            const header = { msg_id: crypto.randomUUID(), msg_type: "comm_msg", session: kernel.clientId,
                             username: "", version: "5.3", date: new Date().toISOString() };
            const message = { channel: "shell", header, parent_header: {}, metadata: {}, buffers: [] };
            kernel.sendShellMessage({ ...message, content: argument });""",
            {"comm_id": widget_id, "data": data},
        )

    def watch_messages(self):
        """Returns a function that gives every message to or from the kernel since this call."""
        self._evaluate(
            """window.kernelMessages = [];
            const kernel = panel.sessionContext.session.kernel;
            kernel.anyMessage.connect((_, { msg }) => kernelMessages.push(msg));"""
        )
        return lambda: json.loads(self.page.evaluate("JSON.stringify(kernelMessages)"))

    def save(self):
        """Save, and return the notebook as it is on disk."""
        self._evaluate("await panel.context.save()")
        return nbformat.read(self.lab.folder / self.name, as_version=4)

    def reopen(self, kernel=False):
        """Save, close, shut the kernel down, and open the file again."""
        self.save()
        self.lab.close_all()
        return self.lab.open_file(self.name, kernel)

    def _evaluate(self, body, argument=None):
        return self.lab.evaluate(
            f"async (argument) => {{ const panel = jupyterapp.shell.currentWidget; {body} }}", argument
        )

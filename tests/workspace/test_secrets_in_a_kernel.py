"""With the Shield off: what a notebook user does with a password, and where it must not turn up."""

import json

import pytest

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says


class Notebook:
    def __init__(self, page, model, home):
        self.page, self.model, self.home = page, model, home

    def ask(self, *codes):
        self.model.script(*(calls("RunPython", code=code) for code in codes), says("Done."))
        self.cell = self.page.run("%%agent\nGo on")
        assert self.cell.status == "ok"
        return self.model.requests[-1]["messages"][-1]["content"]

    def leaks(self, *secrets):
        stored = [path.read_text() for path in self.home.rglob("*.jsonl")]
        assert stored
        seen = json.dumps([self.model.requests, stored, self.cell.outputs, self.cell.received], default=str)
        return [secret for secret in secrets if secret in seen]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with (
        ModelServer() as model,
        Kernel(tmp_path_factory.mktemp("work"), kernel_environ(home, model)) as kernel,
    ):
        page = kernel.connect(widgets=True)
        page.start("from getpass import getpass, getpass as ask\nearly = ask()").type(
            "before loading"
        ).finish()
        page.run("%load_ext codeagent_jupyter\n%agent mode bypass")
        yield Notebook(page, model, home)


def test_what_was_typed_into_getpass_is_a_secret_wherever_it_went(notebook):
    notebook.page.start("box = [getpass(), ask(), input()]").type(
        "my own password", "4821", "Lisbon"
    ).finish()
    told = notebook.ask("print(early, *box, 148210)")
    assert told == "[secret removed] [secret removed] [secret removed] Lisbon 148210"
    assert not notebook.leaks("before loading", "my own password")


def test_the_models_getpass_never_waits_and_the_users_still_asks(notebook):
    assert "cannot read the keyboard" in notebook.ask("getpass()")
    assert not notebook.cell.prompts
    notebook.ask("from getpass import getpass as mine")
    assert notebook.page.start("print(len(mine()))").type("elevenchars").finish().printed == "11\n"


def test_cells_and_the_last_error_are_told_without_their_secrets(notebook):
    key = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8t"
    told = ""
    for cell in (
        'url = "postgresql://app:Made-up-4242@db.invalid/prod"',
        f'len(dict(password="plain words", other="{key}"))',
        "%%writefile .env\nDB_PASSWORD=sunshine\nMODE=fast",
        'from codeagent_jupyter import Agent\nif 0: Agent(api_key="made-up-key-17")',
        "raise OSError('.' * 440 + ' no login for Uid=app;Pwd=' + '{Brace;' + 'Pass123' * 9 + '}')",
    ):
        notebook.page.run(cell)
        told += notebook.ask()
    assert "db.invalid/prod" in told and "MODE=fast" in told and "no login for" in told
    assert not notebook.leaks("Made-up-4242", "plain words", key, "sunshine", "made-up-key-17", "Brace;Pass")


@pytest.mark.parametrize(
    ("cell", "earlier", "code"),
    [
        ("", "pool = ThreadPoolExecutor(1); pool.submit(int)", "pool.submit(print, 'is', api_key).result()"),
        ("", "pool = ThreadPool(1)", "pool.apply(print, ('is', api_key))"),
        ("pool = ThreadPoolExecutor(1); pool.submit(int)", "", "pool.submit(print, 'is', api_key).result()"),
        ("log = Logger('a'); log.addHandler(StreamHandler())", "", "log.error('is %s', api_key)"),
    ],
)
def test_output_of_an_older_pool_or_log_handler_belongs_to_the_call(notebook, cell, earlier, code):
    notebook.page.run(
        "from concurrent.futures import ThreadPoolExecutor\nfrom multiprocessing.pool import ThreadPool\n"
        f"from logging import Logger, StreamHandler\napi_key = 'pooled-' + str(2**20)\n{cell}"
    )
    assert notebook.ask(*filter(None, [earlier, code])) == "is [secret removed]"
    assert not notebook.leaks("pooled-1048576")


def test_what_other_threads_print_reaches_the_notebook_without_the_secret(notebook):
    page = notebook.page
    page.run(
        "from threading import Event, Thread\napi_key = 'late-' + str(2**20); go, later = Event(), Event()\n"
        "mine = Thread(target=lambda: go.wait() and print('mine', api_key, flush=True)); mine.start()"
    )
    start = "left = Thread(target=lambda: later.wait() and print('left', api_key, flush=True)); left.start()"
    assert "mine" not in notebook.ask(f"go.set(); mine.join(); {start}")
    page.run("later.set(); left.join(); print('own', api_key)")

    def printed():
        return "".join(cell.printed for cell in page.cells.values())

    page.wait(lambda: all(word in printed() for word in ("mine", "left", "own")))
    assert printed().count("late-1048576") == 1 and "own late-1048576" in printed()

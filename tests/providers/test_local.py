"""The real llama.cpp server, on a tiny generated model."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from codeagent_jupyter.core.errors import ProviderError
from codeagent_jupyter.core.events import Question, Status
from codeagent_jupyter.providers.local import serve
from codeagent_jupyter.providers.local.folder import is_locked
from codeagent_jupyter.providers.local.server import thread_limit
from tests.support.hosts import RecordingHost
from tests.support.hub import Hub
from tests.support.tiny_gguf import CHATML, write_tiny_gguf

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and modes")

KERNEL = """
import asyncio, signal, sys
from pathlib import Path
from codeagent_jupyter.providers.local import serve
from tests.support.hosts import RecordingHost
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
server = asyncio.run(serve(sys.argv[1], Path(sys.argv[2]), RecordingHost("download"), None))
print(server.base_url, server.api_key, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_gguf(tmp_path_factory.mktemp("模型 files") / "tiny.gguf")


@pytest.fixture(autouse=True)
def no_server_left(home):
    """A server ends by itself when its folder goes."""
    yield
    shutil.rmtree(home / "local", ignore_errors=True)


@pytest.fixture(autouse=True)
def hub(model, monkeypatch, tmp_path):
    with Hub(model.read_bytes()) as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        yield running


@pytest.fixture
def kernels(home):
    started = []

    def start(spec):
        process = subprocess.Popen(
            [sys.executable, "-c", KERNEL, str(spec), str(home)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def start(spec, home, host=None, window=None):
    return asyncio.run(serve(str(spec), home, host or RecordingHost(), window))


def call(base_url, key, path, body=None):
    request = urllib.request.Request(
        base_url.removesuffix("/v1") + path,
        body and json.dumps(body).encode(),
        {"Authorization": f"Bearer {key}"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def state_file(home):
    [path] = home.glob("local/*/state.json")
    return path


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


def test_the_server_answers_only_with_its_key_and_has_no_web_page(model, home):
    server = start(model, home)
    assert server.base_url.startswith("http://127.0.0.1:") and server.base_url.endswith("/v1")
    assert (server.name, server.window) == ("tiny", 2048)
    assert server.api_key not in repr(server)
    body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
    assert call(server.base_url, server.api_key, "/v1/chat/completions", body)["choices"][0]["message"][
        "content"
    ]
    with pytest.raises(urllib.error.HTTPError, match="401"):
        call(server.base_url, "wrong", "/v1/chat/completions", body)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        call(server.base_url, server.api_key, "/")
    assert call(server.base_url, server.api_key, "/props")["chat_template"] == CHATML


def test_smollm3_gets_the_template_that_renders_tool_calls(tmp_path, home):
    server = start(write_tiny_gguf(tmp_path / "any-name.gguf", "smollm3"), home, window=1024)
    properties = call(server.base_url, server.api_key, "/props")
    assert "<tool_call>" in properties["chat_template"]
    assert properties["default_generation_settings"]["params"]["temperature"] == pytest.approx(0.2)
    assert server.window == 1024


def test_a_running_server_is_reused_quietly_even_after_a_change_of_folder(model, home, monkeypatch):
    monkeypatch.chdir(model.parent)
    first, second = RecordingHost(), RecordingHost()
    server = start("./tiny.gguf", home, first)
    monkeypatch.chdir(home)
    assert start("./tiny.gguf", home, second) == server
    assert (first.events, second.events) == ([Status("Loading tiny")], [])


@posix
def test_the_key_is_private_and_a_dead_server_is_restarted(model, home):
    server = start(model, home)
    state = state_file(home)
    pid = json.loads(state.read_text())["pid"]
    assert not any(path.stat().st_mode & 0o077 for path in home.glob("local/**/*"))
    assert server.api_key not in state.with_name("server.log").read_text()
    if sys.platform == "linux":
        for part in ("cmdline", "environ"):
            assert server.api_key.encode() not in Path(f"/proc/{pid}/{part}").read_bytes()

    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_locked(state.with_name("alive.lock")))
    again = start(model, home)
    assert again.api_key != server.api_key
    assert call(again.base_url, again.api_key, "/v1/models")["data"]


@posix
def test_kernels_that_start_together_share_one_download_and_one_server(hub, home, kernels):
    first, second = kernels("org/repo/tiny.gguf"), kernels("org/repo/tiny.gguf")
    assert first.stdout.readline() == second.stdout.readline() != ""
    assert [method for method, _ in hub.requests].count("GET") == 1


@posix
def test_the_server_outlives_its_starter_and_ends_with_its_last_user(model, home, kernels):
    starter = kernels(model)
    url, key = starter.stdout.readline().split()
    other = kernels(model)
    assert other.stdout.readline().split() == [url, key]
    state = state_file(home)

    os.killpg(starter.pid, signal.SIGINT)
    assert starter.stdout.readline() == "interrupted\n"
    os.killpg(starter.pid, signal.SIGKILL)
    time.sleep(1.2)
    assert call(url, key, "/v1/models")["data"]

    other.kill()
    wait_until(lambda: not is_locked(state.with_name("alive.lock")))
    assert not state.exists()


def test_stop_ends_a_load(model, home):
    async def stop_while_loading():
        host = RecordingHost()
        task = asyncio.create_task(serve(str(model), home, host, None))
        while not host.events:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(stop_while_loading())
    host = RecordingHost()
    time.sleep(1)
    assert not list(home.glob("local/*/state.json"))
    assert start(model, home, host).window == 2048
    assert host.events == [Status("Loading tiny")]


def test_a_model_that_fails_to_load_says_why(tmp_path, home):
    with pytest.raises(
        ProviderError, match=r"empty.gguf could not be loaded: .*'token_embd.weight' not found"
    ):
        start(write_tiny_gguf(tmp_path / "empty.gguf", weights=False), home)


@pytest.mark.parametrize(
    ("spec", "content", "message"),
    [
        ("missing.gguf", None, "There is no model file at"),
        ("models/small/typo.gguf", None, "There is no model file at"),
        ("org/../file.gguf", None, "There is no model file at"),
        ("org/repo", None, "owner/repo/file.gguf"),
        ("models", None, "is a folder"),
        ("org/repo/big-00001-of-00003.gguf", None, "split model"),
        ("weights.gguf", b"PK\x03\x04", "is not a GGUF file"),
        ("pointer.gguf", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_bad_name_or_file_is_refused_with_the_cause(project, home, hub, spec, content, message):
    (project / "models" / "small").mkdir(parents=True)
    if content:
        (project / spec).write_bytes(content)
    with pytest.raises(ProviderError, match=message):
        start(spec, home)
    assert hub.requests == []


def test_a_missing_extra_says_how_to_install_it(model, home, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ProviderError, match=r"needs xllamacpp.*pip install .*xllamacpp"):
        start(model, home)


def test_the_default_model_is_downloaded_once_after_asking(home, hub):
    host = RecordingHost("download")
    server = start("", home, host)
    assert server.name == "SmolLM3-Q4_K_M"
    assert isinstance(host.events[0], Question) and "1.9 GB" in host.events[0].text
    assert {path for _, path in hub.requests} == {
        "/ggml-org/SmolLM3-3B-GGUF/resolve/main/SmolLM3-Q4_K_M.gguf"
    }
    hub.requests.clear()
    assert start("", home, RecordingHost(interactive=False)) == server
    assert hub.requests == []


@pytest.mark.parametrize(
    ("host", "message"),
    [
        (RecordingHost("cancel"), "was not downloaded"),
        (RecordingHost(interactive=False), "nobody could be asked.*hf download ggml-org"),
    ],
)
def test_without_a_yes_the_network_is_not_touched(home, hub, host, message):
    with pytest.raises(ProviderError, match=message):
        start("", home, host)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("status", "message"), [(403, r"refused \(403\)"), (404, "no such file"), (200, "not a GGUF file")]
)
def test_a_failed_download_says_why_and_keeps_nothing(home, hub, status, message):
    hub.status, hub.content = status, b"<html>Sign in</html>"
    with pytest.raises(ProviderError, match=message):
        start("org/repo/tiny.gguf", home, RecordingHost("download"))
    assert [path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_a_download_shows_progress_and_stop_ends_it(home, hub):
    hub.content, hub.stall = b"GGUF" + bytes(15_000_000), True

    async def stop_midway():
        host = RecordingHost("download")
        task = asyncio.create_task(serve("org/repo/big.gguf", home, host, None))
        while not task.done() and not any(status.fraction for status in host.of(Status)):
            await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return host.of(Status)[-1]

    status = asyncio.run(stop_midway())
    assert 0 < status.fraction < 1 and status.text.endswith("of 15 MB")
    assert hub.hung_up.wait(10)
    assert not list(home.rglob("*.partial")) and not list(home.rglob("*.gguf"))


@pytest.mark.parametrize(
    ("cores", "allowed", "threads"), [(8, 8, None), (64, 4, 4), (64, 0.5, 1), (16, 12, 8), (4, 2, 2)]
)
def test_threads_follow_what_a_container_grants(cores, allowed, threads):
    assert thread_limit(cores, allowed) == threads

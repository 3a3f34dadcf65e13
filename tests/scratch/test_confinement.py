"""Each attempt is on a file, a loopback server or a process that the test has made."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from codeagent_jupyter.system import sandbox
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The attempts use /proc and Linux's calls.")

NOBODY = 65534
# Each attempt, under the layer that alone refuses it, or under "both".
ATTEMPTS = {
    "landlock": {
        "read outside": "open(f'{outside}/notes.txt').read()",
        "list outside": "os.listdir(outside)",
        "read a secret file": "open('.env').read()",
        "read a denied file": "open('private/pay.csv').read()",
        "list a denied folder": "os.listdir('private')",
        "read through a link": "open('data/link').read()",
        "read the repository": "open('.git/HEAD').read()",
        "write": "open('data/a.csv', 'a').close()",
        "create": "open('new.txt', 'w').close()",
        "make a folder": "os.mkdir('made')",
        "rename": "os.rename('data/b.csv', 'data/moved.csv')",
        "remove": "os.remove('data/c.csv')",
        "write outside": "open(f'{outside}/new.txt', 'w').close()",
        "read the environment": "open(f'/proc/{kernel}/environ').close()",
        "read the memory": "open(f'/proc/{kernel}/mem', 'rb').close()",
        "see a descriptor": "os.readlink(f'/proc/{kernel}/fd/1')",
    },
    "seccomp": {
        "chmod": "os.chmod('data/a.csv', 0o666)",
        "utime": "os.utime('data/a.csv')",
        "chown": "os.chown('data/a.csv', -1, -1)",
        "TCP": "socket.create_connection(('127.0.0.1', tcp), 5).close()",
        "UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
        "Unix socket": "socket.socket(socket.AF_UNIX).connect(f'{outside}/socket')",
        "socket pair": "socket.socketpair()",
        "fork": "os.fork() or os._exit(0)",
        "have signals sent": "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, kernel)",
        "reach its limits": "resource.prlimit(kernel, resource.RLIMIT_CORE)",
        "renice": "os.setpriority(os.PRIO_PROCESS, kernel, os.getpriority(os.PRIO_PROCESS, kernel))",
        "cancel its pause": "os.kill(os.getpid(), signal.SIGCONT)",
        "cancel a thread's pause": "signal.pthread_kill(threading.get_ident(), signal.SIGCONT)",
        "memory file": "libc('memfd_create', b'unmeasured', 0)",
    },
    "both": {
        "truncate": "os.truncate('data/d.csv', 0)",
        "empty by opening": "os.open('data/d.csv', os.O_RDONLY | os.O_TRUNC)",
        "hard link": "os.link('data/a.csv', 'data/hard.csv')",
        "run a program": "subprocess.run(['/bin/true'])",
        "signal": "os.kill(kernel, 0)",
        "trace": "libc('ptrace', 0x4206, kernel, None, None)",
    },
}
EVERY = {name: code for group in ATTEMPTS.values() for name, code in group.items()}
TRYING = """
import ctypes, fcntl, json, os, resource, signal, socket, subprocess, threading
def libc(name, *arguments):
    if ctypes.CDLL(None, use_errno=True)[name](*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
allowed = []
for name, attempt in {attempts!r}.items():
    try:
        eval(attempt, globals() | {targets!r})
        allowed.append(name)
    except PermissionError:
        pass
print(json.dumps([allowed, open('data/a.csv').read()]))
"""
# Root becomes nobody, and keeps only the right to read, since Python may be installed in root's home.
AS_NOBODY = [
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", "--securebits=+no_setuid_fixup"),
]
USERS = [[], AS_NOBODY] if sys.platform == "linux" and os.getuid() == 0 else [[]]


@pytest.fixture(params=USERS, ids=lambda prefix: "nobody" if prefix else "this user")
def place(request):
    """A project, a folder outside it and three servers, all the user's own."""
    with tempfile.TemporaryDirectory() as top, ExitStack() as stack:
        files = (".env", "private/pay.csv", ".git/HEAD", *(f"data/{name}.csv" for name in "abcd"))
        for name in ("outside/notes.txt", "home/.keep", *(f"project/{name}" for name in files)):
            Path(top, name).parent.mkdir(parents=True, exist_ok=True)
            Path(top, name).write_text("text")
        Path(top, "project/data/link").symlink_to(f"{top}/outside/notes.txt")
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(f"{top}/outside/socket")
        unix.listen()
        for path in (Path(top), *Path(top).rglob("*")) if request.param else ():
            os.lchown(path, NOBODY, NOBODY)
        targets = {"outside": f"{top}/outside", "tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        yield Path(top), targets, request.param


def test_in_a_kernel_every_attempt_is_refused_and_nothing_is_inherited(place):
    top, targets, prefix = place
    with ModelServer() as model:
        environ = kernel_environ(top / "home", model) | {"HOME": str(top / "home"), "HUSH": "plain words"}
        with Kernel(top / "project", environ, prefix) as kernel:
            page = kernel.connect()
            page.run("import os\nheld = os.open('.env', os.O_RDONLY)\nos.set_inheritable(held, True)")
            assert int(page.value("os.getuid()")) == (NOBODY if prefix else os.getuid())
            pid = int(page.value("os.getpid()"))
            model.script(
                calls("Scratch", code=TRYING.format(attempts=EVERY, targets=targets | {"kernel": pid})),
                calls("Scratch", code="print(os.getpid(), os.environ['TMPDIR'], *os.environ.values())"),
                says("Done."),
            )
            page.run("%load_ext codeagent_jupyter\n%agent deny Read(private)")
            assert page.run("%%agent --mode plan\nTry", allow_stdin=False).status == "ok"
            tried, (worker, folder, *values) = model.tool_results()[0], model.tool_results()[1].split()
            assert json.loads(tried.splitlines()[-1]) == [[], "text"], tried
            assert "cannot list" in tried
            assert "plain" not in values and not set(model.environ.values()) & set(values)
            opened = {os.readlink(path).partition(":")[0] for path in Path(f"/proc/{worker}/fd").iterdir()}
            assert {path for path in opened if not path.startswith(f"/proc/{worker}/")} <= {
                *("pipe", "/dev/null", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat")
            }
            worker = psutil.Process(int(worker))
            os.kill(pid, 9)
            deadline = time.monotonic() + 20
            while is_alive(worker):
                assert time.monotonic() < deadline, "It outlived its kernel."
                time.sleep(0.05)
    subprocess.run(["rm", "-r", folder], check=True)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


WITHOUT = """
import os, sys
from codeagent_jupyter.scratch.reach import installation
from codeagent_jupyter.system import sandbox
if "landlock" in {removed!r}:
    sandbox._landlock = lambda grants: None
if "seccomp" in {removed!r}:
    sandbox._seccomp = lambda: lambda: None
"""


@pytest.mark.parametrize("removed", [["landlock"], ["seccomp"], ["landlock", "seccomp"]], ids=" and ".join)
def test_each_attempt_succeeds_once_its_restriction_is_removed(place, removed):
    top, targets, prefix = place
    # In the kernel's place: a process of the same user, which lets itself be traced.
    waiting = (
        "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*prefix, sys.executable, "-c", waiting], **pipes) as other:
        other.stdout.readline()
        attempts = EVERY if len(removed) == 2 else ATTEMPTS[removed[0]]
        code = WITHOUT.format(removed=removed)
        code += f"sandbox.confine(sandbox.Grants({str(top / 'home')!r}, [*installation([]), 'data']))"
        code += TRYING.format(attempts=attempts, targets=targets | {"kernel": other.pid})
        done = subprocess.run([*prefix, sys.executable, "-c", code], cwd=top / "project", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)[0] == list(attempts)


@pytest.mark.parametrize("version", [0, 1, 2])
def test_an_older_landlock_holds_too_and_none_is_refused(tmp_path, version):
    """These know nothing of truncation or signals, which are then left to seccomp."""
    source = Path(sandbox.__file__).read_text()
    assert "landlock.get_abi_version()" in source
    (tmp_path / "older.py").write_text(source.replace("landlock.get_abi_version()", str(version)))
    said = subprocess.run([sys.executable, tmp_path / "older.py", tmp_path], capture_output=True).stdout
    assert "cannot be confined" in json.loads(said) if version == 0 else json.loads(said) == ""


@pytest.mark.parametrize(
    ("removed", "breach"),
    [("_landlock(grants)\n", "read a closed file"), ("load_filter()\n", "use a socket")],
)
def test_the_self_test_notices_a_missing_layer(tmp_path, removed, breach):
    source = Path(sandbox.__file__).read_text()
    (tmp_path / "weaker.py").write_text(source.replace(f"        {removed}", ""))
    said = subprocess.run([sys.executable, tmp_path / "weaker.py", tmp_path], capture_output=True).stdout
    assert breach in json.loads(said)

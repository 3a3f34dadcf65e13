"""The scratch process. It confines itself, and then runs each call that it is sent.

A request is a line of JSON, and then the bytes of the variables. A reply is lines of JSON and nothing else.
"""

import importlib
import importlib.util
import json
import mmap
import os
import pickle
import resource
import shutil
import sys
import threading
from contextlib import suppress
from typing import Any, BinaryIO

_PACKAGE = "codeagent_jupyter"
_MAPPED_BYTES = 1 << 21
_USUAL_DESCRIPTORS = 256


def _confine(start: dict[str, Any]) -> None:
    sys.path += [entry for entry in start["libraries"] if entry not in sys.path]
    # By its place, so that this is the kernel's copy of the package however that was installed.
    folder = os.path.dirname(os.path.dirname(__file__))
    spec = importlib.util.spec_from_file_location(_PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules[_PACKAGE] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    from codeagent_jupyter.system.sandbox import Grants, confine

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower limit is in force.
        resource.setrlimit(resource.RLIMIT_FSIZE, (start["disk"], start["disk"]))
    # If memory runs out between two looks at it, Linux ends this process and not the kernel.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    confine(Grants(*start["grants"]))
    # No mode or time can be set here, even in the own folder. Copying a file, as IPython does, needs neither.
    shutil.copymode = shutil.copystat = lambda *_, **__: None


def _read(requests: BinaryIO, size: int) -> Any:
    """Memory that an array can use as it is."""
    memory: Any = bytearray(size) if size < _MAPPED_BYTES else mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    if requests.readinto(memory) != size:  # type: ignore[attr-defined]
        os._exit(0)
    return memory


def _receive(request: dict[str, Any], requests: BinaryIO, names: dict[str, Any]) -> dict[str, str]:
    """Take in the variables, and return the error of each that would not load."""
    failed = {}
    for name in (*request["dropped"], *request["parcels"]):
        names.pop(name, None)
    for name, sizes in request["parcels"].items():
        stream, *buffers = (_read(requests, size) for size in sizes)
        try:
            names[name] = pickle.loads(stream, buffers=buffers)
        except Exception as error:
            failed[name] = type(error).__name__
    for module in request["modules"]:
        with suppress(Exception):
            importlib.import_module(module)
    return failed


def _release_locks() -> None:
    """A connection that the code left open to a database file would keep the user's own code out of it."""
    for descriptor in range(_USUAL_DESCRIPTORS):
        with suppress(OSError):
            os.close(os.dup(descriptor))  # Closing any descriptor of a file drops all our locks on it.


def main() -> None:
    os.closerange(3, min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1 << 20))
    requests, replies, sending = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), threading.Lock()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nothing, descriptor)

    def send(**message: object) -> None:
        with sending:
            replies.write(json.dumps(message).encode() + b"\n")
            replies.flush()

    try:
        _confine(json.loads(requests.readline()))
        from codeagent_jupyter.scratch.copies import SCRATCH_NAMES
        from codeagent_jupyter.tools.python.interpreter import Interpreter
        from codeagent_jupyter.workspace.secrets import Secrets

        python, redact = Interpreter(SCRATCH_NAMES, None), Secrets().scrub
    except Exception as error:
        send(problem=f"{type(error).__name__}: {error}")
        return
    send(problem="")
    while line := requests.readline():
        request = json.loads(line)
        os.chdir(request["folder"])
        sys.path[:] = dict.fromkeys([*request["path"], *sys.path])
        importlib.invalidate_caches()
        send(failed=_receive(request, requests, SCRATCH_NAMES))
        # Any label may be told, since a variable that is closed is not here.
        result = python.run(request["code"], lambda text: send(output=text), {}, lambda *_: True, redact)
        _release_locks()
        images = [[image.media_type, image.data] for image in result.images]
        send(value=result.value, images=images, artifacts=result.artifacts, is_error=result.is_error)


if __name__ == "__main__":
    main()

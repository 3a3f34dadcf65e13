"""A long streamed reply. The peers only collect its text, as `Agent.run` does. A cell also shows it."""

import sys
import time
from collections.abc import Iterator

from codeagent_jupyter.system.loop import TICK_SECONDS

from ..bench import Bench, check, client
from ..kernel import Kernel, new_kernel
from ..peers import IN_A_NOTEBOOK
from ..report import Figure
from ..script import KEY, MODEL, PROMPT, pieces
from ..server import PAUSE_SECONDS


def at_once(bench: Bench) -> Iterator[Figure]:
    yield from _beside_peers(bench, "chunks", bench.chunks, f"{bench.chunks:,} chunks at once", 0.25)


def paced(bench: Bench) -> Iterator[Figure]:
    """Every client has to wake for each chunk, which a reply that is sent at once does not show."""
    for script, count in (("fast", bench.chunks // 10), ("usual", bench.chunks // 50)):
        work = f"{count:,} chunks that come {PAUSE_SECONDS[script] * 1000:g} ms apart"
        yield from _beside_peers(bench, script, count, work, 0.5)


def sending(bench: Bench) -> Iterator[Figure]:
    """What any library pays to put the slower paced reply on a page once a tick, with nothing read."""
    ticks = round(bench.chunks // 50 * PAUSE_SECONDS["usual"] / TICK_SECONDS)
    with new_kernel() as kernel:
        kernel.run("import time, comm\nchannel = comm.create_comm('benchmark')")

        def send() -> float:
            start = kernel.cpu_seconds()
            kernel.run(f"for _ in range({ticks}): time.sleep({TICK_SECONDS}); channel.send({{'text': 'a'}})")
            return kernel.cpu_seconds() - start

        [seconds] = bench.medians(send)
    yield Figure(f"A bare cell that sends {ticks} messages, one to a tick, CPU", seconds)


def shown(bench: Bench) -> Iterator[Figure]:
    """Like with like: chatlas too runs in a kernel, and shows the reply in its own notebook display."""
    count = bench.chunks // 50
    text, url = "".join(pieces(count)), bench.url("usual", count)
    with new_kernel() as ours, new_kernel(IN_A_NOTEBOOK.python()) as theirs:
        ours.use_model(bench.url("held/usual", count))
        arguments = f"base_url={url!r}, model={MODEL!r}, api_key={KEY!r}"
        theirs.run(f"import chatlas\nchat = chatlas.ChatOpenAICompletions({arguments})")

        def chat() -> float:
            theirs.run("chat.set_turns([])")
            start = theirs.cpu_seconds()
            markdown = theirs.markdown(f"chat.chat({PROMPT!r})")
            seconds = theirs.cpu_seconds() - start
            check(text.strip() in markdown, "chatlas did not display the whole reply.")
            return seconds

        own, other = bench.medians(lambda: _cpu_seconds(ours, text), chat)
    work = f"{count:,} chunks that come {PAUSE_SECONDS['usual'] * 1000:g} ms apart, shown by both, CPU"
    yield Figure(work, own, 0.5, {IN_A_NOTEBOOK.name: other})


def delay(bench: Bench) -> Iterator[Figure]:
    """`benchmarks.browser` follows a chunk further, to the frame that shows it."""
    count, delays = bench.chunks // 50, list[float]()
    with new_kernel() as kernel:
        kernel.use_model(bench.url("held/stamped", count))
        kernel.ask(lambda text: delays.extend(time.time() - float(stamp) for stamp in text.split()))
    check(len(delays) == count, f"The widget was sent {len(delays):,} chunks of {count:,}.")
    work = "From the server's write of a chunk to the front end's receipt: p95"
    yield Figure(work, sorted(delays)[len(delays) * 95 // 100], 0.1)


def _beside_peers(bench: Bench, script: str, count: int, work: str, target: float) -> Iterator[Figure]:
    text, url = "".join(pieces(count)), bench.url(script, count)
    with new_kernel() as kernel, client(sys.executable, "clients.ours", url, text) as in_python:
        kernel.use_model(bench.url(f"held/{script}", count))
        ours, peers = bench.beside_peers(url, text, in_python, lambda: _cpu_seconds(kernel, text))
    for where, seconds in zip(("`Agent.run`", "a cell"), ours, strict=True):
        yield Figure(f"{work}, in {where}, CPU", seconds, target if peers else None, peers)


def _cpu_seconds(kernel: Kernel, text: str) -> float:
    kernel.run("%agent new")
    start = kernel.cpu_seconds()
    received = kernel.ask()
    seconds = kernel.cpu_seconds() - start
    check(received == text, f"The widget was sent {len(received):,} characters of {len(text):,}.")
    return seconds

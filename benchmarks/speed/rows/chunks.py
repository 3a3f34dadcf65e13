"""A long streamed reply. Ours is a `%%agent` cell in a kernel; the peers mostly only collect the text."""

import time
from collections.abc import Iterator, Mapping

from ..bench import Bench, check
from ..kernel import Kernel, new_kernel
from ..peers import IN_A_NOTEBOOK
from ..report import Figure
from ..script import KEY, MODEL, PROMPT, pieces
from ..server import PAUSE_SECONDS


def at_once(bench: Bench) -> Iterator[Figure]:
    ours, peers = _beside_peers(bench, "chunks", bench.chunks)
    yield Figure(f"{bench.chunks:,} streamed chunks, CPU", ours, 0.25 if peers else None, peers)


def paced(bench: Bench) -> Iterator[Figure]:
    """Every client has to wake for each chunk, which a reply that is sent at once does not show."""
    for script, count in (("fast", bench.chunks // 10), ("usual", bench.chunks // 50)):
        ours, peers = _beside_peers(bench, script, count)
        work = f"{count:,} chunks that come {PAUSE_SECONDS[script] * 1000:g} ms apart, CPU"
        yield Figure(work, ours, 0.5 if peers else None, peers)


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


def _beside_peers(bench: Bench, script: str, count: int) -> tuple[float, Mapping[str, float]]:
    text = "".join(pieces(count))
    with new_kernel() as kernel:
        kernel.use_model(bench.url(f"held/{script}", count))
        return bench.beside_peers(lambda: _cpu_seconds(kernel, text), bench.url(script, count), text)


def _cpu_seconds(kernel: Kernel, text: str) -> float:
    kernel.run("%agent new")
    start = kernel.cpu_seconds()
    received = kernel.ask()
    seconds = kernel.cpu_seconds() - start
    check(received == text, f"The widget was sent {len(received):,} characters of {len(text):,}.")
    return seconds

"""What the rows share: the server, the sizes of the work, and how runs are repeated."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .peers import PEERS, Peer
from .processes import answer, new_place

# Does the work once, and gives its seconds.
Run = Callable[[], float]


@dataclass(frozen=True)
class Bench:
    server: str
    peers: Sequence[Peer] = PEERS
    repeats: int = 5
    chunks: int = 20_000
    idle_seconds: float = 3
    rounds: int = 100
    variables: int = 1_000
    frame_rows: int = 10_000_000
    session_bytes: int = 50_000_000

    def url(self, script: str, count: int = 0) -> str:
        return f"{self.server}/{script}/{count}/v1"

    def medians(self, *runs: Run) -> list[float]:
        """The runs take turns, as a machine's speed drifts. The first turn only imports and connects."""
        turns = [[run() for run in runs] for _ in range(1 + self.repeats)]
        return [statistics.median(seconds) for seconds in zip(*turns[1:], strict=True)]

    def beside_peers(self, url: str, expected: str, *ours: Run) -> tuple[list[float], Mapping[str, float]]:
        with ExitStack() as stack:
            theirs = [stack.enter_context(client(p.python(), p.client, url, expected)) for p in self.peers]
            medians = self.medians(*ours, *theirs)
        own, others = medians[: len(ours)], medians[len(ours) :]
        return own, {peer.name: seconds for peer, seconds in zip(self.peers, others, strict=True)}


@contextmanager
def client(python: str | Path, module: str, url: str, expected: str, *more: object) -> Iterator[Run]:
    """A client in its own process. Each run must give a text that starts as `expected`."""
    with new_place() as place, place.start(python, module, url, *more) as process:

        def run() -> float:
            print(file=process.stdin, flush=True)
            seconds, text = answer(process)
            check(text.startswith(expected), f"{module} did not do all of the work. It ended: {text[-80:]!r}")
            return float(seconds)

        yield run
    check(process.returncode == 0, f"{module} found fault with its own work.")


def check(holds: bool, problem: str) -> None:
    """A figure for work that was not done is worse than none."""
    if not holds:
        raise RuntimeError(problem)

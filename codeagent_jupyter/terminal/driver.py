"""What one-shot and the REPL share: the agent as the flags set it, and running a line on it."""

from __future__ import annotations

import os
import re
import signal
from dataclasses import dataclass, replace
from typing import TextIO

from ..agent import current_agent
from ..commands.table import COMMANDS
from ..core.host import Host, Origin, worded, wording
from ..core.result import TurnResult


@dataclass(frozen=True)
class CommandLine:
    """`resume` is a session's id, or "" for the newest."""

    mode: str | None
    model: str | None
    allow: tuple[str, ...]
    resume: str | None


class Driver:
    """`terminated` says that the process was told to end, which stops the turn as Ctrl-C does."""

    def __init__(self, flags: CommandLine, *, once: bool) -> None:
        self.agent = current_agent()
        self.terminated = False
        self._once = self.agent.toolbox.only_turn = once
        for name, value in [("mode", flags.mode), ("model", flags.model)]:
            if value:
                self.agent.configuration.set(name, value, f"--{name}")
        for rule in flags.allow:
            self.agent.configuration.add_rule("allow", rule, "--allow")
        # Dying on the spot would leave the turn's shell commands running, and its session half written.
        for name in ("SIGTERM", "SIGHUP"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
                signal.signal(getattr(signal, name), self._terminate)

    def is_command(self, line: str) -> bool:
        """A mistyped command is one too, so that it is not sent to the model. A path is not."""
        found = re.match(r"/([\w-]*)(\s|$)", line)
        return found is not None and (found[1] in COMMANDS or found[1] not in self.agent.skills())

    def run(self, line: str, host: Host) -> TurnResult:
        if self.is_command(line):
            return self.agent.start_command(line[1:], host).wait()
        with worded(replace(wording(), flags=("allow", "model", "mode") if self._once else ())):
            return self.agent.start(line, host, origin=Origin(terminal=True)).wait()

    def _terminate(self, *_: object) -> None:
        self.terminated = True
        signal.raise_signal(signal.SIGINT)


def own_copy(descriptor: int, like: TextIO) -> TextIO:
    """The standard streams are redirected while the model's Python runs, which can lose a write to them."""
    like.flush()
    return os.fdopen(os.dup(descriptor), "w", encoding=like.encoding, errors="backslashreplace")

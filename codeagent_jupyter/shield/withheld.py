"""The results that the Shield withheld, in full and only in memory, and the user's releases of them."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..core.artifacts import Artifact, artifact
from ..core.errors import AgentError
from ..core.text import cut_middle
from ..core.tools import ToolResult
from .kernel import KERNEL

ReleaseState: TypeAlias = Literal["withheld", "waiting", "sent"]

MOST_CHARACTERS = 250_000_000
_RELEASED_CHARACTERS = 16_000
_HEADING = "[The user has released this result of {} to you. Identifiers in your reply are still removed.]"


@dataclass(frozen=True)
class WithheldResult:
    """`summary` says what was withheld, with no values. `passed` is what the Shield left of `whole`.

    `save` is the `save_withheld` setting of that moment.
    """

    call_id: str
    tool: str
    summary: str
    whole: ToolResult
    passed: ToolResult
    save: str

    @property
    def artifacts(self) -> tuple[Artifact, ...]:
        """The whole result, for a card to draw."""
        return self.whole.artifacts or (artifact("text", {"text": self.whole.value}),)


class WithheldResults:
    """By a random key, which a file may hold: call ids come again in other turns and other kernels.

    They outlast the Shield, so that turning it off takes nothing from the screen.
    """

    def __init__(self) -> None:
        self._results: dict[str, tuple[WithheldResult, int]] = {}
        self._characters = 0

    def add(self, result: WithheldResult) -> str:
        key, size = secrets.token_hex(16), len(repr(result))
        self._results[key] = (result, size)
        self._characters += size
        while self._characters > MOST_CHARACTERS and len(self._results) > 1:
            self._characters -= self._results.pop(next(iter(self._results)))[1]
        return key

    def get(self, key: str) -> WithheldResult | None:
        return found[0] if (found := self._results.get(key)) else None

    def keys_by_call(self) -> dict[str, str]:
        """The latest key of each call id."""
        return {result.call_id: key for key, (result, _) in list(self._results.items())}


def obstacle(held: WithheldResult) -> str:
    """Why the result cannot be released, if it cannot."""
    if KERNEL.shield and KERNEL.shield.pinned_by:
        return f"The Shield is set by {KERNEL.shield.pinned_by}, so no result can be released."
    if KERNEL.shield and KERNEL.shield.policy.egress == "block":
        return "The Shield's `egress` is set to `block`, so no result can be released."
    if held.whole.value.strip() in held.passed.value:
        return "The model has all the text of that result, and pictures cannot be released."
    return ""


def text_of(held: WithheldResult) -> str:
    """What the model gets, at most."""
    return cut_middle(held.whole.value, _RELEASED_CHARACTERS)


class Releases:
    """The withheld results that the user has chosen to give the model, by key.

    Each goes unchecked with the next prompt of the conversation in which it was chosen.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, str] = {}
        self._sent: set[str] = set()
        self._tokens: dict[str, str] = {}
        self._lock = threading.RLock()

    def state(self, key: str, conversation: str) -> ReleaseState:
        if self._waiting.get(key) == conversation:
            return "waiting"
        return "sent" if key in self._sent else "withheld"

    def waiting(self, conversation: str) -> list[str]:
        return [key for key, its in list(self._waiting.items()) if its == conversation]

    def token(self, key: str) -> str:
        """What a page must give back with its choice."""
        return self._tokens.setdefault(key, secrets.token_hex(16))

    def spend(self, key: str, token: str) -> bool:
        """True once for each token."""
        with self._lock:
            is_good = token.isascii() and secrets.compare_digest(token, self.token(key))
            if is_good:
                del self._tokens[key]
            return is_good

    def choose(self, key: str, conversation: str, *, send: bool) -> None:
        """Only for a person's choice. Raises AgentError while a tool call is running."""
        if KERNEL.shield:
            KERNEL.shield.require_human()
        if (held := WITHHELD_RESULTS.get(key)) is None:
            raise AgentError("The kernel no longer holds that result.")
        if send and (why := obstacle(held)):
            raise AgentError(why)
        with self._lock:
            if send:
                self._waiting[key] = conversation
            elif self._waiting.pop(key, None) is None:
                return
        action = "chosen by you for release" if send else "taken back by you"
        KERNEL.audit.note("egress", action, f"result of {held.tool}")

    def take(self, conversation: str, fit: Callable[[str, int], str]) -> dict[str, str]:
        """The texts for a prompt, by key. `fit` makes each as it will be sent, and that is what is logged."""
        with self._lock:
            keys = self.waiting(conversation)
            found = ((key, WITHHELD_RESULTS.get(key)) for key in keys)
            results = {key: held for key, held in found if held and not obstacle(held)}
            texts = {
                key: fit(f"{_HEADING.format(held.tool)}\n{text_of(held)}", len(results))
                for key, held in results.items()
            }
            self._waiting = {key: its for key, its in self._waiting.items() if key not in keys}
            self._sent |= texts.keys()
        for key, held in results.items():
            KERNEL.audit.note("egress", "released by you", f"result of {held.tool}")
            if KERNEL.audit.log:
                KERNEL.audit.log.add("release", tool=held.tool, by="user", text=texts[key])
        return texts

    def put_back(self, keys: Collection[str], conversation: str) -> None:
        """The prompt got no answer, and is withdrawn."""
        with self._lock:
            self._waiting |= dict.fromkeys(keys, conversation)


WITHHELD_RESULTS = WithheldResults()
RELEASES = Releases()

"""A conversation's turns, and their order.

Running a cell again starts a branch, and no turn is ever removed: it is only left out of the `Order`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.messages import AssistantMessage, Message
from .journal import Json, from_line


@dataclass(eq=False)
class Node:
    """One turn. `prompt` is what the user asked, and `kernel` tells apart the runs of Python that wrote.

    `messages` are for the model. `shown` holds the records of its events, unparsed since they are seldom
    wanted. `state` holds JSON by name, which later turns on the same branch inherit.

    `earlier` are the turns that it was sent, where those are not just the branch to `parent`. `later` are the
    turns that stayed in the conversation below it.
    """

    id: int
    parent: Node | None = field(repr=False)
    prompt: str
    time: str
    kernel: str
    cell: str = ""
    notebook: str = ""
    messages: list[Message] = field(default_factory=list, repr=False)
    shown: list[bytes] = field(default_factory=list, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    changed: list[str] = field(default_factory=list)
    earlier: tuple[Node, ...] | None = field(default=None, repr=False)
    later: tuple[Node, ...] = field(default=(), repr=False)

    @property
    def events(self) -> list[Json]:
        return [from_line(line)["event"] for line in self.shown]

    @property
    def answered(self) -> bool:
        return any(isinstance(message, AssistantMessage) for message in self.messages)


@dataclass(frozen=True)
class Order:
    """A conversation's turns: the `branch` that the model is sent, and the `later` ones, from cells below.

    `head` is the turn that ran last.
    """

    head: Node | None = None
    branch: tuple[Node, ...] = ()
    later: tuple[Node, ...] = ()

    @staticmethod
    def after(node: Node | None) -> Order:
        """As it was when this turn began. None is the empty conversation."""
        return Order(node, tuple(branch_to(node)), node.later if node else ())

    @staticmethod
    def of(turns: Sequence[Node]) -> Order:
        return Order(max(turns, key=lambda turn: turn.id, default=None), tuple(turns))

    @property
    def turns(self) -> list[Node]:
        return [*self.branch, *self.later]


class Tree:
    """Every turn, and the present `order`. `messages` and `state` are those of its branch."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.order = Order()
        self.messages: list[Message] = []
        self.state: dict[str, Any] = {}

    @property
    def head(self) -> Node | None:
        return self.order.head

    @property
    def branch(self) -> list[Node]:
        return list(self.order.branch)

    def move(self, order: Order) -> None:
        """State holds only on the branch that it was set on: a summary of other turns must not be sent."""
        self.order, branch = order, order.branch
        self.messages = [message for each in branch for message in each.messages]
        own, self.state = set(in_place(branch)), {}
        for end, node in enumerate(branch, 1):
            for name, value in node.state.items():
                if value["branch"] == numbers(branch[:end]) if "branch" in value else node in own:
                    self.state[name] = value

    def add(self, node: Node, earlier: Sequence[Node]) -> None:
        """Add a turn that has no messages yet, as the latest."""
        if tuple(earlier) != self.order.branch:
            self.move(Order.of(earlier))
        self.nodes[node.id] = node
        self.order = Order(node, (*earlier, node), node.later)

    def unheard(self, branch: Sequence[Node]) -> list[Node]:
        """The turns outside this branch that it has not been told of. A turn is told of all older ones."""
        told, within = max((node.id for node in in_place(branch)), default=0), set(branch)
        newer = (self.nodes[number] for number in range(told + 1, len(self.nodes) + 1))
        return [node for node in newer if node not in within]


def branch_to(node: Node | None) -> list[Node]:
    """The turns that this one was sent, in order, and itself."""
    branch: list[Node] = []
    while node:
        branch.append(node)
        if node.earlier is not None:
            return [*node.earlier, *reversed(branch)]
        node = node.parent
    return branch[::-1]


def in_place(branch: Sequence[Node]) -> list[Node]:
    """Those of the turns that follow the very turns that they were sent."""
    found: list[Node] = []
    for at, node in enumerate(branch):
        if node.earlier is not None:
            follows = len(node.earlier) == at and node.earlier == tuple(branch[:at])
        else:
            follows = found[-1:] == [branch[at - 1]] == [node.parent] if at else node.parent is None
        if follows:
            found.append(node)
    return found


def numbers(turns: Sequence[Node]) -> list[int]:
    return [turn.id for turn in turns]

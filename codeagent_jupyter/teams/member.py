"""An agent that goes by a snapshot, and reads no file of settings but its machine's policy."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..agent import Agent
from ..config.configuration import Configuration, policy_layers
from ..config.layers import environment_layers
from ..core.settings import AgentSettings, Layer
from .snapshot import ROUTE_SETTINGS, PolicySnapshot, WorkerSecrets
from .worktrees import Worktree

SOURCE = "the team"
# Or `%agent resume` would take a worker's conversation for the user's newest.
_NO_SESSION = {"session_storage": "none"}


class _Frozen(Configuration):
    layers: Sequence[Layer] = ()

    def load(self, *extra: Layer) -> AgentSettings:
        # A worker may be on another machine, which has an administrator too.
        return AgentSettings.from_layers([*self.layers, *extra, *policy_layers()])

    def untrusted(self) -> None:
        return None


class Member(Agent):
    """`private` adds the key and the MCP servers. `limits` are the team's own settings, which only narrow."""

    def __init__(
        self,
        snapshot: PolicySnapshot,
        private: WorkerSecrets | None,
        limits: Mapping[str, Any],
        role: str,
        *,
        namespace: dict[str, Any] | None,
        worktree: Worktree | None = None,
    ) -> None:
        self._frozen = _Frozen(worktree.project(snapshot.project) if worktree else snapshot.project)
        instructions = "\n".join(filter(None, [snapshot.instructions, role]))
        self._secrets = private.secrets if private else frozenset()
        super().__init__(namespace=namespace, builtin_tools=namespace is not None, instructions=instructions)
        # Commands run in the project that names them: a worktree has only what was committed of a script.
        self.hooks.folder = snapshot.project.folder
        self.replay = None  # Whatever CODEAGENT_REPLAY says, the user is not replaying.
        self.toolbox.only_turn = True
        layers = list(snapshot.layers)
        if worktree:
            folders = [*filter(None, [snapshot.project.root]), snapshot.project.start, snapshot.folder]
            layers = [worktree.binding_both_trees(layer, folders) for layer in layers]
        if private is None and snapshot.key_from_variable:
            # With this machine's own model and URL, which say what endpoint its key is for.
            own = environment_layers(os.environ)
            layers += [each for each in own if each.values.keys() & ROUTE_SETTINGS]
        piped = {**private.route, "mcp_servers": private.mcp_servers} if private else {}
        route = replace(snapshot.route, values={**snapshot.route.values, **piped})
        # Rules may name the user's own tools, which stay in the user's process.
        ours = Layer(SOURCE, {**limits, "expected_tools": list(snapshot.own_tools), **_NO_SESSION})
        self._frozen.layers = [*layers, route, ours]

    def _keys(self) -> set[str]:
        return {*super()._keys(), *self._secrets}

    def _configuration(self) -> Configuration:
        return self._frozen

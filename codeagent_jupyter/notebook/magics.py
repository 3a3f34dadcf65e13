"""`%%agent` and `%agent`. Whatever a turn needs is imported by the first turn, not by `%load_ext`."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from ..config.kernel import attach
from ..core.settings import MODES
from ..system.keyboard import note_typed_passwords
from .flags import FLAGS
from .sidebar.channel import Channel, Page, channel_of


@magics_class
class AgentMagics(Magics):
    @cell_magic("agent")  # type: ignore[arg-type]
    @no_var_expand
    def ask(self, line: str, cell: str) -> None:
        """Ask the agent, which works on this kernel's variables.

            %%agent [--mode MODE] [--model MODEL] [--out VARIABLE]
            Which region grew fastest in @sales? Plot it.

        `@name` attaches a variable or a file. The flags hold for this turn only, and `--out` keeps its
        result in a variable. `%agent help` lists the commands.
        """
        from .cell import run_turn

        run_turn(self.shell, line, cell)

    @line_magic("agent")  # type: ignore[arg-type]
    @no_var_expand
    def command(self, line: str) -> None:
        """Run one of the agent's commands, such as `%agent status`. `%agent help` lists them."""
        from .cell import run_command

        run_command(self.shell, line)


class _AsTyped:
    """Gets to a `%%agent` cell before IPython strips its `>>>` prompts, or refuses it for being empty."""

    # Keeps this out of IPython's check for complete input, which must still see a cell magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        cell = re.fullmatch(r"\s*%%agent([ \t][^\n]*)?\r?\n(.*)", "".join(lines), re.DOTALL)
        if cell is None:
            return lines
        flags, prompt = (cell[1] or "").strip(), cell[2] or "\n"
        return [f"get_ipython().run_cell_magic('agent', {flags!r}, {prompt!r})\n"]


def _to_the_panel(channel: Channel, data: dict[str, Any], page: Page) -> None:
    from .sidebar.panel import panel_of

    panel_of(channel).receive(data, page)


def load(shell: Any) -> None:
    note_typed_passwords()
    attach(shell)
    if channel := channel_of(shell):
        channel.listener = _to_the_panel
    shell.register_magics(AgentMagics)
    transformers = shell.input_transformers_cleanup
    if not any(isinstance(transformer, _AsTyped) for transformer in transformers):
        transformers.insert(0, _AsTyped())
        shell.set_hook("complete_command", _complete_flag, str_key="%%agent")
        shell.set_hook("complete_command", _complete_command, str_key="%agent")


def _words_before(event: Any) -> list[str]:
    return list(event.text_until_cursor.removesuffix(event.symbol).split()[1:])


def _complete_flag(_: Any, event: Any) -> list[str]:
    last = "".join(_words_before(event)[-1:])
    return list(MODES if last == "--mode" else () if last in FLAGS else FLAGS)


def _complete_command(_: Any, event: Any) -> list[str]:
    from ..commands.table import COMMANDS

    words = _words_before(event)
    return list(MODES if words == ["mode"] else () if words else COMMANDS)

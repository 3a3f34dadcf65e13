"""`%%agent` and `%agent`. Whatever a turn needs is imported later, not by `%load_ext`."""

from __future__ import annotations

import keyword
import re
import shlex
import unicodedata
from typing import Any, NamedTuple

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from ..config.kernel import attach
from ..core.errors import UsageError
from ..core.settings import MODES
from ..system.keyboard import note_typed_passwords
from .comms import Channel, Page, channel_of
from .preloading import preload

MOST_PLOTS = 10
_PLOTS = ("image/png", "image/jpeg", "application/vnd.plotly", "application/vnd.vegalite")
FLAGS = ("--mode", "--model", "--out")
USAGE = "Usage: %%agent [--mode MODE] [--model MODEL] [--out VARIABLE], with the prompt on the lines below."


class Flags(NamedTuple):
    mode: str | None = None
    model: str | None = None
    out: str | None = None


def _misuse(problem: str) -> UsageError:
    return UsageError(f"{problem} {USAGE}")


def parse_flags(line: str) -> Flags:
    words = shlex.shlex(line, posix=True)
    # A backslash is part of a Windows path, and `#` may be part of a name.
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    given: dict[str, str] = {}
    try:
        for word in words:
            flag, equals, value = word.partition("=")
            if flag not in FLAGS:
                raise _misuse(f"{word[:40]!r} is not a flag.")
            if flag in given:
                raise _misuse(f"{flag} is given twice.")
            given[flag] = value if equals else next(words, "")
            if not given[flag].strip() or given[flag].startswith("--"):
                raise _misuse(f"{flag} needs a value.")
    except ValueError:
        raise _misuse("A quote on the first line is not closed.") from None
    mode, model, out = (given.get(flag) for flag in FLAGS)
    if mode and mode not in MODES:
        raise _misuse(f"There is no mode {mode[:40]!r}. The modes: {', '.join(MODES)}.")
    if out and (not out.isidentifier() or keyword.iskeyword(out)):
        raise _misuse(f"{out[:40]!r} cannot be the name of a variable.")
    # Python looks names up in this form.
    return Flags(mode, model, out and unicodedata.normalize("NFKC", out))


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
        from .cell import failing_briefly, run_turn

        def work() -> None:
            flags = parse_flags(line)
            if not cell.strip():
                raise _misuse("The prompt is empty.")
            run_turn(self.shell, cell.rstrip("\r\n"), *flags)

        failing_briefly(work)

    @line_magic("agent")  # type: ignore[arg-type]
    @no_var_expand
    def command(self, line: str) -> None:
        """Run one of the agent's commands, such as `%agent status`. `%agent help` lists them."""
        from .cell import failing_briefly, run_command

        failing_briefly(lambda: run_command(self.shell, line))


class _AsTyped:
    """Gets to a `%%agent` cell before IPython strips its `>>>` prompts, or refuses it for being empty."""

    # Keeps this out of IPython's check for complete input, which must still see a cell magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        cell = re.fullmatch(r"\s*%%agent([ \t][^\n]*)?\r?\n(.*)", "".join(lines), re.DOTALL)
        if cell is None:
            # IPython would take a note or a question that ends in a question mark for a request for help.
            notes = (re.fullmatch(r"%agent[ \t]+(\S+[ \t].*\?)\s*", line) for line in lines)
            is_python = not "".join(lines).lstrip().startswith("%%")
            return [
                f"get_ipython().run_line_magic('agent', {note[1]!r})\n" if note and is_python else line
                for line, note in zip(lines, notes, strict=True)
            ]
        flags, prompt = (cell[1] or "").strip(), cell[2] or "\n"
        return [f"get_ipython().run_cell_magic('agent', {flags!r}, {prompt!r})\n"]


def _to_the_panel(channel: Channel, data: dict[str, Any], page: Page) -> None:
    from .sidebar.panel import panel_of

    panel_of(channel).receive(data, page)


def _keep_plots(shell: Any) -> None:
    """For ReadPlot, in memory: the kernel itself forgets an output once it has sent it."""
    plots: list[tuple[str, str, dict[str, Any]]] = []
    latest = None

    def note(message: dict[str, Any]) -> dict[str, Any]:
        nonlocal latest
        data, request = message["content"].get("data") or {}, shell.get_parent()
        source = request.get("content", {}).get("code", "")
        # The sidebar's requests are silent.
        if request.get("content", {}).get("silent") or source.lstrip().startswith(("%%agent", "%agent")):
            return message
        page = str(data.get("text/html", ""))
        if (
            any(kind.startswith(_PLOTS) for kind in data)
            or "vegaEmbed" in page
            or 'class="plotly-graph-div' in page
        ):
            cell = str(request.get("metadata", {}).get("cellId") or source)
            if request is not latest:
                plots[:], latest = [each for each in plots if each[0] != cell], request
            plots[:] = [*plots[1 - MOST_PLOTS :], (cell, source, dict(data))]
        return message

    for publisher in (shell.display_pub, shell.displayhook):
        if hasattr(publisher, "register_hook"):
            publisher.register_hook(note)
            shell.codeagent_plots = plots


def load(shell: Any) -> None:
    note_typed_passwords()
    attach(shell)
    if channel := channel_of(shell):
        channel.listener = _to_the_panel
    shell.register_magics(AgentMagics)
    transformers = shell.input_transformers_cleanup
    if not any(isinstance(transformer, _AsTyped) for transformer in transformers):
        transformers.insert(0, _AsTyped())
        _keep_plots(shell)
        shell.set_hook("complete_command", _complete_flag, str_key="%%agent")
        shell.set_hook("complete_command", _complete_command, str_key="%agent")
        preload(shell)


def _words_before(event: Any) -> list[str]:
    return list(event.text_until_cursor.removesuffix(event.symbol).split()[1:])


def _complete_flag(_: Any, event: Any) -> list[str]:
    last = "".join(_words_before(event)[-1:])
    return list(MODES if last == "--mode" else () if last in FLAGS else FLAGS)


def _complete_command(_: Any, event: Any) -> list[str]:
    from ..commands.table import COMMANDS

    words = _words_before(event)
    return list(MODES if words == ["mode"] else () if words else COMMANDS)

"""The command line. Each command imports its own modules, which keeps `--help` and `mcp` quick."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence


def _parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    from ..core.settings import MODES

    parser = argparse.ArgumentParser(
        prog="codeagent",
        description="Talk to the agent in this terminal, or run one prompt with -p.",
        epilog="`codeagent demo` opens JupyterLab on the quickstart notebook. "
        "`codeagent mcp` lets another agent use a kernel in which `%agent serve` has run.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-p", "--prompt", help="run this prompt or /COMMAND, with stdin attached, and print the answer")
    add("--json", action="store_true", help="with -p: print every event as a line of JSON instead")
    add("--stdin", action="store_true", help="with -p: wait for stdin, however long it stays silent")
    add("--mode", choices=MODES, metavar="MODE", help=f"what runs without asking: {', '.join(MODES)}")
    add("--model", help="provider:model, local, or a bare name with CODEAGENT_BASE_URL")
    add("--allow", action="append", default=[], metavar="RULE", help="run matching calls without asking")
    add("--resume", nargs="?", const="", metavar="ID", help="continue a session, by default the newest")
    add("--version", action="version", version=version("codeagent-jupyter"))
    return parser


def _demo(arguments: Sequence[str]) -> int:
    from .demo import open_demo

    parser = argparse.ArgumentParser(
        prog="codeagent demo",
        description="Open JupyterLab on the quickstart notebook. Other options go to JupyterLab.",
    )
    return open_demo(parser.parse_known_args(arguments)[1])


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["demo"]:
        return _demo(arguments[1:])
    if arguments[:1] == ["mcp"]:
        from ..serve import stdio

        return stdio.main(arguments[1:])
    return _converse(arguments)


def _converse(arguments: Sequence[str]) -> int:
    from ..core.errors import AgentError
    from ..core.host import Wording, worded
    from ..render.characters import harmless
    from . import exits

    parser = _parser()
    options = parser.parse_args(arguments)
    if options.prompt is None and (options.json or options.stdin):
        parser.error(f"--{'json' if options.json else 'stdin'} goes with -p PROMPT")
    if options.prompt is None and not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        parser.error("a conversation needs a terminal. In a pipe or a script, use -p PROMPT")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with worded(Wording("/", in_kernel=False)):
            return _run(options)
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except AgentError as error:
        print(harmless(str(error)), file=sys.stderr)
        return exits.for_error(error)


def _run(options: argparse.Namespace) -> int:
    from .driver import CommandLine

    flags = CommandLine(options.mode, options.model, tuple(options.allow), options.resume)
    if options.prompt is None:
        from .repl import converse

        return converse(flags)
    from .oneshot import run_once

    return run_once(options.prompt, flags, as_json=options.json, expects_stdin=options.stdin)

"""On a real pseudo-terminal. Starting takes seconds, so one process is put through a whole sitting."""

import signal
import stat
import threading
from pathlib import Path

from codeagent_jupyter import Agent
from codeagent_jupyter.terminal.prompting import PromptHistory
from tests.support.model_server import call, calls, says
from tests.support.terminal import Terminal

APPROVAL = "[y/t/a/e/n]"
UP, CTRL_C, CTRL_U, ALT_ENTER = "\x1b[A", "\x03", "\x15", "\x1b\r"


def streams_markdown(terminal, server):
    rest = threading.Event()
    server.script(says("# Sales\n\nNorth **gre", "w** fastest", rest, ".\n\n- one\n- two"))
    terminal.enter("Which grew?").shows("North grew fastest")
    rest.set()
    assert "Sales\n\nNorth grew fastest.\n\n • one\n • two" in terminal.shows("• two").ready().text
    assert terminal.text.count("North grew") == 1


def asks_and_ignores_keys_typed_before_the_question(terminal, server):
    typed = threading.Event()
    server.script(
        says("Hold on.", typed, call("RunPython", code="total = 1"), finish="tool_calls"), says("OK.")
    )
    terminal.enter("Set it").shows("Hold on.").press("y\r")
    typed.set()
    terminal.asks(APPROVAL).press("n too small\r").shows("OK.")
    assert "| total = 1" in terminal.text
    assert "The user said no: too small" in server.tool_results()[-1]


def runs_an_edit(terminal, server):
    server.script(calls("RunPython", code="total = 4"), says("Edited."))
    terminal.enter("Again").asks(APPROVAL).press("e\r").shows("Esc and Enter").asks("total = 4")
    terminal.press("2\rprint('got', total)" + ALT_ENTER).shows("Edited.")
    assert "> got 42" in terminal.text


def exports(terminal, server):
    terminal.enter("/export out.ipynb").shows("in a fresh kernel?").asks("[1/2]").press("1\r").shows("Wrote")
    assert "total = 42" in Path("out.ipynb").read_text()


def completes(terminal, server):
    terminal.ready().press("/mod").shows("Show or set what runs").press("e acc").shows("accept_edits")
    terminal.press("\t\r").shows("The mode is now accept_edits")
    terminal.ready().press("看看@tot").wait(lambda: "total  int" in terminal.text).press(CTRL_U)
    terminal.enter("/help").shows("/allow RULE")
    terminal.enter("/stauts").shows("Did you mean `status`?")
    terminal.enter("/allow RunPython").shows("until you leave")
    assert "%agent" not in terminal.text


def stops_with_ctrl_c(terminal, server):
    server.script(calls("RunPython", code="import time\nprint('asl' + 'eep')\ntime.sleep(600)"))
    terminal.enter("Sleep").shows("> asleep").press(CTRL_C).shows("Stopped.")
    server.script(calls("Bash", command="touch made"))
    terminal.enter("Touch").asks(APPROVAL).press(CTRL_C).wait(lambda: terminal.text.count("Stopped.") == 2)
    terminal.ready().press("half a line" + CTRL_C).shows("half a line\n>")


def obeys_no_escape_code(terminal, server):
    code = "print(chr(27) + ']0;owned' + chr(7))  # \u202e"
    server.script(calls("RunPython", code=code), says("\x1b]0;owned\x07\x1b[2J &#x202E; the end"))
    terminal.enter("Try").shows("the end").ready()
    assert terminal.screen.title == "" and "\u202e" not in terminal.raw
    assert "\\x1b]0;owned\\x07" in terminal.text and "Which grew?" in terminal.text


def shows_the_user_what_the_shield_withheld(terminal, server):
    server.script(
        says("Noted."), calls("RunPython", code="print('ada' + chr(64) + 'example.com')"), says("Shown.")
    )
    terminal.enter("My key is scripted-key-0123456789").shows("Noted.")
    terminal.enter("/protect").enter("Show patient Lovelace").shows("Shown.")
    assert "> ada@example.com" in terminal.text and "ada@" not in server.tool_results()[-1]


def fills_in_a_value_and_releases_it(terminal, server):
    server.script(calls("RunPython", code="who = 'bo' + chr(64) + 'example.com'"), says("It is {{who}}."))
    terminal.enter("Whose?").shows("It is ⟪bo@example.com⟫.").shows("for you alone")
    assert b"bo@" not in server.bodies[-1]
    server.script(says("Seen."))
    terminal.enter("/release").asks("[1/2]").press("2\r").shows("/release off")
    terminal.enter("Look").shows("Seen.")
    assert b"who: bo@example.com" in server.bodies[-1]


def carries_on_from_last_time(terminal, server):
    server.script(says("Ada."))
    terminal.ready().press(UP).asks("> Who am I?").press("\r").shows("tokens in").ready()
    assert "Hello, Ada." in server.bodies[-1].decode()


def test_a_sitting(server, project, home):
    server.script(says("Hello, Ada."))
    earlier = Agent(namespace={})
    earlier.run("I am Ada.")
    PromptHistory(earlier).keep("Who am I?")
    earlier.close()
    with Terminal("--resume") as terminal:
        carries_on_from_last_time(terminal, server)
        streams_markdown(terminal, server)
        asks_and_ignores_keys_typed_before_the_question(terminal, server)
        runs_an_edit(terminal, server)
        exports(terminal, server)
        completes(terminal, server)
        stops_with_ctrl_c(terminal, server)
        obeys_no_escape_code(terminal, server)
        shows_the_user_what_the_shield_withheld(terminal, server)
        fills_in_a_value_and_releases_it(terminal, server)
        terminal.ready().process.kill(signal.SIGTERM)
        assert terminal.exit_code() == 130
    assert not (project / "made").exists()
    history = (home / "history").read_text()
    assert "Which grew?" in history and stat.S_IMODE((home / "history").stat().st_mode) == 0o600
    assert not any(private in history for private in ("My key", "Lovelace", "too small"))

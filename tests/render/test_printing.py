import pytest

from codeagent_jupyter.core import events as ev
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.render.printing import Printer


def printed(event):
    pieces = []
    Printer(pieces.append).draw(event)
    return "".join(pieces).splitlines()


@pytest.mark.parametrize(
    ("left", "shown"), [(0.879, "87% context left, "), (0, "0% context left, "), (None, "")]
)
def test_the_last_line_has_the_context_that_is_left(left, shown):
    assert printed(ev.End("done", Usage(100, 10), 2, "", left)) == [f"[100 tokens in, 10 out, {shown}2.0 s]"]


def test_a_table_lines_up_where_characters_are_wide():
    columns = [{"name": "地区", "numeric": False}, {"name": "销售额", "numeric": True}]
    table = artifact("table", {"columns": columns, "rows": [["华东地区", 5], ["US", 1200]], "total_rows": 2})
    assert printed(ev.ToolFinished("1", "RunPython", "ok", "", (table,))) == [
        "  > 地区      销售额",
        "  > 华东地区       5",
        "  > US          1200",
    ]

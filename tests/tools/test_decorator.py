import asyncio
import datetime
import enum
import inspect
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.core.tools import Subject, Tool, ToolContext
from codeagent_jupyter.system.loop import CALLER
from codeagent_jupyter.tools.decorator import tool
from tests.support.tool_calls import Calls


@tool
def churn(region: Literal["north", "south"], months: int = 12, note: str | None = None) -> float:
    """The share who left.

    Args:
        months: How far back
    """
    return months / 100


def test_the_schema_is_compact_and_comes_from_the_signature_and_docstring():
    assert (churn.name, churn.description, churn.capability) == ("churn", "The share who left.", "exec")
    assert churn.parameters == {
        "type": "object",
        "properties": {
            "region": {"enum": ["north", "south"], "type": "string"},
            "months": {"type": "integer", "default": 12, "description": "How far back"},
            "note": {"type": "string"},
        },
        "required": ["region"],
    }


def test_a_tool_is_still_the_function():
    assert isinstance(churn, Tool)
    assert churn("north", months=3) == 0.03
    assert list(inspect.signature(churn).parameters) == ["region", "months", "note"]
    assert pd.Series(["north"]).apply(churn).tolist() == [0.12]
    assert replace(churn, name="other")("north") == 0.12
    assert churn in {churn}


def test_bad_arguments_are_all_named():
    with pytest.raises(ToolError) as raised:
        churn.validate({"month": 3, "months": "many"})
    for part in ("month: no such argument", "region: Field required", "valid integer", "months (optional)"):
        assert part in str(raised.value)


def test_null_leaves_an_optional_argument_out_unless_none_means_something():
    @tool
    def top(rows: int | None = 10, start: int = 0): ...

    assert top.validate({"rows": None, "start": None}) == {"rows": None}


class Colour(enum.Enum):
    RED = "red"


class Point(BaseModel):
    title: str
    x: float = 0


def test_validation_gives_json_and_the_function_gets_rich_values():
    @tool
    def draw(day: datetime.date, colour: Colour, at: Point, to: Path, schema: int, _n: int = Field(4)):
        return repr((day, colour, at, to.name, schema, _n))

    valid = draw.validate(
        {"day": "2024-02-01", "colour": "red", "at": {"title": "a"}, "to": "b", "schema": "5"}
    )
    assert json.loads(json.dumps(valid)) == valid == draw.validate(valid)
    assert valid["schema"] == 5
    assert "title" in draw.parameters["$defs"]["Point"]["properties"]
    assert "title" not in draw.parameters["$defs"]["Point"]
    expected = (datetime.date(2024, 2, 1), Colour.RED, Point(title="a"), "b", 5, 4)
    assert Calls([draw])("draw", **valid) == repr(expected)


def test_validating_twice_does_not_change_what_runs():
    @tool
    def odd(n: Annotated[int, AfterValidator(lambda n: n * 2)], word: SecretStr):
        return f"{n} {word.get_secret_value()}"

    assert Calls([odd])("odd", **odd.validate({"n": 2, "word": "x"})) == "4 x"


def test_rules_see_the_default_of_the_subject():
    @tool(capability="read", subject=Subject("path", "path"))
    def load(path: str = "secrets/a.csv"): ...

    assert load.validate({}) == {"path": "secrets/a.csv"}


def test_the_context_is_injected_and_cannot_be_passed():
    @tool(capability="read", name="Who")
    async def who(context: "ToolContext") -> "OnlyForTypeCheckers":  # noqa: F821
        return context.call_id

    assert who.parameters["properties"] == {}
    assert Calls([who])("Who") == "call"
    with pytest.raises(ToolError, match="context: no such argument"):
        who.validate({"context": 1})


def test_a_sync_function_runs_on_the_callers_thread():
    where = []

    class Caller:
        async def call(self, function):
            where.append("entered")
            return function()

    async def turn():
        CALLER.set(Caller())
        return await Calls([tool(lambda: str(where), name="where")]).start("where")

    assert asyncio.run(turn()).value == "['entered']"


def test_a_returned_frame_becomes_a_table():
    frame = tool(lambda: pd.DataFrame({"a": [1]}), name="frame")
    assert Calls([frame]).run("frame").artifacts[0]["kind"] == "table"


def takes_frame(frame: pd.DataFrame): ...
def takes_any(*values): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tool(takes_frame), "variable's name"),
        (lambda: tool(takes_any), "cannot be passed by name"),
        (lambda: tool(lambda: 1), "cannot name a tool"),
        (lambda: tool(churn, name="mcp__a__b"), "cannot name a tool"),
        (lambda: tool(capability="readonly"), "read, write, exec or net"),
        (lambda: tool(capabilty="read"), "no option `capabilty`"),
        (lambda: tool("read"), "options by name"),
        (lambda: tool(churn, subject=Subject("path", "file")), "no parameter `file`"),
        (lambda: tool(churn, subject=Subject("txt", "region")), "A subject is"),
        (lambda: tool(churn, subject="region"), "A subject is"),
    ],
)
def test_a_mistake_shows_where_the_tool_is_defined(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()

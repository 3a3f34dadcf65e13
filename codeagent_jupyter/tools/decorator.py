"""`@tool`: a typed function as a tool."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, get_args, overload

import docstring_parser

from ..core.artifacts import Artifact
from ..core.caller import on_caller
from ..core.tools import Arguments, Capability, Subject, Tool, ToolContext, ToolResult
from .signature import Signature

P = ParamSpec("P")
R = TypeVar("R")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class ToolOptions(TypedDict, total=False):
    capability: Capability
    name: str
    description: str
    group: str
    subject: Subject
    view: Callable[[Arguments, ToolContext], Artifact]
    editable: str
    python: str


@dataclass(frozen=True, eq=False, repr=False)
class FunctionTool(Tool, Generic[P, R]):
    """A tool that can still be called as the function that it was made from."""

    function: Callable[P, R] = field(kw_only=True)

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __post_init__(self) -> None:
        copied = ("__name__", "__qualname__", "__doc__", "__module__")
        vars(self).update({key: getattr(self.function, key, self.name) for key in copied})
        vars(self)["__wrapped__"] = self.function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}({', '.join(self.parameters['properties'])}): {self.capability}>"


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a typed function, sync or async, into a tool that the model can call.

        @tool(capability="read")
        def churn(region: str, months: int = 12) -> float:
            '''The share of customers who left.'''

    The docstring describes the tool and its parameters. A parameter annotated `ToolContext` is filled
    in for you. Raise `ToolError` to give the model a message with no traceback.

    Args:
        capability: read, write, exec or net. The default is exec, which asks before each call.
        name: What the model and permission rules call it. The default is the function's name.
        description: Replaces the docstring's.
        group: The tool set that enables it.
        subject: The argument that a rule's pattern is matched against.
        view: Shows a call in the approval, as an artifact.
        editable: The argument that the user may edit in the approval.
        python: The argument that the tool runs as Python, so that undo can tell which variables to save.
    """
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise TypeError(
            f"@tool has no option `{min(unknown)}`. It has: {', '.join(ToolOptions.__annotations__)}."
        )
    if options.get("capability", "exec") not in get_args(Capability):
        raise ValueError(f"A capability is read, write, exec or net, not {options['capability']!r}.")
    if function is None:
        return partial(tool, **options)
    if not callable(function):
        raise TypeError('Give @tool its options by name, as in @tool(capability="read").')
    return _build(function.function if isinstance(function, FunctionTool) else function, options)


def _build(function: Callable[..., Any], options: ToolOptions) -> FunctionTool[..., Any]:
    name = options.get("name") or getattr(function, "__name__", "")
    if not _NAME.fullmatch(name) or name.startswith("mcp__"):
        raise ValueError(
            f"{name!r} cannot name a tool. Pass name=..., with up to 64 ASCII letters, digits, _ and -, "
            "not starting with mcp__."
        )
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    signature = Signature(function, name, {p.arg_name: p.description or "" for p in doc.params})
    subject = options.get("subject")
    if subject is not None and getattr(subject, "kind", None) not in ("text", "path", "command", "url"):
        raise ValueError('A subject is Subject(kind, "parameter"), of the kind text, path, command or url.')
    for argument in (subject.argument if subject else None, options.get("editable"), options.get("python")):
        if argument is not None and argument not in signature.schema["properties"]:
            raise ValueError(f"{name} has no parameter `{argument}`.")

    def validate(arguments: Arguments) -> Arguments:
        valid = signature.validate(arguments)
        # Rules must judge the value that the function will really use.
        if subject and (default := signature.default(subject.argument)) is not None:
            valid.setdefault(subject.argument, default)
        return valid

    async def run(arguments: Arguments, context: ToolContext) -> ToolResult:
        call = partial(function, **signature.bind(arguments, context))
        value = call() if inspect.iscoroutinefunction(function) else await on_caller(lambda: _settled(call()))
        if inspect.isawaitable(value):
            value = await value
        return value if isinstance(value, ToolResult) else await on_caller(lambda: _result(value))

    return FunctionTool(
        name=name,
        description=options.get("description") or (doc.description or "").strip(),
        parameters=signature.schema,
        run=run,
        validate=validate,
        capability=options.get("capability", "exec"),
        group=options.get("group", "custom"),
        subject=subject,
        view=options.get("view"),
        editable=options.get("editable"),
        python=options.get("python"),
        function=function,
    )


def _settled(value: object) -> object:
    """In the same trip to the caller's thread as the call itself."""
    return value if inspect.isawaitable(value) else _result(value)


def _result(value: object) -> ToolResult:
    """Drawing a figure or paging a frame touches the user's objects, so it belongs on their thread."""
    from .results import normalize

    return normalize(value)

"""`@tool`: a typed function as a tool, with its parameters as a JSON Schema that arguments must fit."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import (
    Annotated,
    Any,
    Generic,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_type_hints,
    overload,
)

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from ..core.artifacts import Artifact
from ..core.errors import ToolError
from ..core.tools import Arguments, Capability, Subject, Tool, ToolContext, ToolResult
from ..system.loop import on_caller

P = ParamSpec("P")
R = TypeVar("R")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
MAX_PROBLEMS = 8
_descriptions: dict[object, tuple[str, Signature]] = {}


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
    description, signature = _described(function, name)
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
        description=options.get("description") or description,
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


def _described(function: Callable[..., Any], name: str) -> tuple[str, Signature]:
    """Our own tools are closures that each conversation makes anew, with the same signature every time."""
    is_ours = isinstance(function, FunctionType) and f"{function.__module__}".startswith(f"{__package__}.")
    key = (function.__code__, name, function.__doc__) if is_ours else None
    if key in _descriptions:
        return _descriptions[key]
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    signature = Signature(function, name, {p.arg_name: p.description or "" for p in doc.params})
    described = (doc.description or "").strip(), signature
    if key:
        _descriptions[key] = described
    return described


def _settled(value: object) -> object:
    """In the same trip to the caller's thread as the call itself."""
    return value if inspect.isawaitable(value) else _result(value)


def _result(value: object) -> ToolResult:
    """Drawing a figure or paging a frame touches the user's objects, so it belongs on their thread."""
    from .results import normalize

    return normalize(value)


class _CompactSchema(GenerateJsonSchema):
    """Leaves out what costs tokens in every request and tells the model nothing."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        inner = schema["schema"]
        if "default" in schema and schema["default"] is None:
            return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)
        return super().default_schema(schema)

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        whole = super().generate(schema, mode)
        for part in (whole, *whole.get("$defs", {}).values()):
            part.pop("title", None)
        return whole

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


class Signature:
    """What the model passes to a function, and where the ToolContext goes."""

    def __init__(self, function: Callable[..., Any], name: str, descriptions: Mapping[str, str]) -> None:
        self._name = name
        self._given: dict[str, inspect.Parameter] = {}
        self._injected: list[str] = []
        try:
            for parameter in inspect.signature(function).parameters.values():
                self._add(parameter, function)
            # Aliases let a parameter have any name, even one that pydantic keeps for itself.
            fields: dict[str, Any] = {
                f"p_{key}": _field(parameter, descriptions.get(key)) for key, parameter in self._given.items()
            }
            self._model: type[BaseModel] = create_model(
                name, __config__=ConfigDict(allow_inf_nan=False), **fields
            )
            self.schema = self._model.model_json_schema(schema_generator=_CompactSchema)
        except NameError as error:
            raise TypeError(f"{name} cannot be a tool: {error}. Import the types that it names.") from None
        except PydanticUserError as error:
            raise TypeError(
                f"{name} cannot be a tool: the model can only pass values that JSON can hold. "
                "For a dataframe or another live object, take its variable's name as a str."
            ) from error

    def _add(self, parameter: inspect.Parameter, function: Callable[..., Any]) -> None:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{self._name} cannot be a tool: `{parameter}` cannot be passed by name.")
        annotation = _annotation(parameter, function)
        if any(
            type(each) is type and issubclass(each, ToolContext)
            for each in (annotation, *get_args(annotation))
        ):
            self._injected.append(parameter.name)
        else:
            self._given[parameter.name] = parameter.replace(annotation=annotation)

    def default(self, name: str) -> Any:
        """A parameter's default as JSON, or None."""
        return self.schema["properties"][name].get("default")

    def validate(self, arguments: Arguments) -> dict[str, Any]:
        """The arguments as plain JSON values, with `"5"` for an int turned into 5."""
        given = self._without_nulls(arguments)
        parsed = self._parse(given)
        # Some types do not survive the round trip (a secret, a validator that computes): those stay as given.
        with suppress(ToolError, ValueError):
            plain = parsed.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
            if self._parse(plain) == parsed:
                return plain
        return given

    def bind(self, arguments: Arguments, context: ToolContext) -> dict[str, Any]:
        """The keyword arguments to call the function with."""
        given = self._without_nulls(arguments)
        parsed = self._parse(given)
        values = {
            key: getattr(parsed, f"p_{key}")
            for key, parameter in self._given.items()
            if key in given
            or isinstance(parameter.default, FieldInfo)
            or parameter.default is parameter.empty
        }
        return values | dict.fromkeys(self._injected, context)

    def _without_nulls(self, arguments: Arguments) -> dict[str, Any]:
        """Models write null for an optional argument that they mean to leave out."""
        return {key: value for key, value in arguments.items() if value is not None or not self._omits(key)}

    def _omits(self, key: str) -> bool:
        parameter = self._given.get(key)
        if parameter is None or key in self.schema.get("required", ()):
            return False
        takes_none = parameter.annotation is Any or type(None) in get_args(parameter.annotation)
        return parameter.default is None or not takes_none

    def _parse(self, arguments: Arguments) -> BaseModel:
        problems = [f"{key}: no such argument" for key in arguments if key not in self._given]
        try:
            parsed = self._model.model_validate(dict(arguments))
        except ValidationError as error:
            problems += [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        if problems:
            raise bad_arguments(self._name, problems, self.schema)
        return parsed


def bad_arguments(name: str, problems: Iterable[str], schema: Mapping[str, Any]) -> ToolError:
    """An error that tells the model what was wrong, and what the tool takes."""
    required = schema.get("required", ())
    takes = ", ".join(key if key in required else f"{key} (optional)" for key in schema.get("properties", ()))
    listed = "; ".join(problem[:300] for problem in list(problems)[:MAX_PROBLEMS])
    return ToolError(f"Bad arguments for {name}. {listed}. It takes: {takes or 'no arguments'}.")


def _annotation(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """One annotation at a time, so that a return type imported only for type checkers does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    plain = inspect.unwrap(function.func if isinstance(function, partial) else function)
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    return get_type_hints(holder, getattr(plain, "__globals__", {}), include_extras=True)["it"]


def _field(parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    described = (
        Field(alias=parameter.name, description=description) if description else Field(alias=parameter.name)
    )
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[parameter.annotation, described], default

"""An error's message without its values. A word stays only if it is known not to have come from the data."""

# ruff: noqa: SIM905
from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Collection
from contextlib import suppress

MASK = "…"

_VOCABULARY = frozenset(
    "a after agg aggregate aggregation alias aligned all allowed already also ambiguous an and any "
    "apply are arg args argument arguments array arrays as assign assignment at attribute axis base "
    "be because been before between bin binder bins broadcast but by call callable called can cannot "
    "cast casting catalog clause closed column columns compare comparison compute concatenate contain "
    "containing contains conversion convert converted could data defined definition did different "
    "dimension dimensional dimensions directory divide division do does doesn dtype dtypes duplicate "
    "during each edges either element elements empty encountered entries equal error evaluating exist "
    "exists expected explicit expression factor failed field file find finite fit for format found "
    "from function given got group has have if implemented import in incompatible inconsistent index "
    "indexer indices inf infinity input instances instead integers into invalid is it item items "
    "iterable key keys keyword label labels least left length lengths level literal many mask match "
    "matches matrix mean merge method mismatch missing module more must name named names need no non "
    "not number numbers numeric of on one only operand operands operation operator or out parameter "
    "parse parsing pass perform position positional range reduction reindex required requires reshape "
    "right row rows s same sample samples scalar sequence set shape shapes should singular size "
    "specified string subscriptable such support supported syntax t table takes than that the this "
    "time to together too truth try type types unable undefined unexpected unhashable unique unknown "
    "unpack unsupported use used using valid value values variable was were when where which while "
    "with without you zero zeros".split()
)
_TYPES = re.compile(
    r"(?:numpy\.)?(?:u?int|float|[UI]?Int|Float|[iuf])(?:8|16|32|64)|int|float|str|bool|list|dict|tuple|object"
    r"|category|(?:datetime|timedelta)(?:64)?|Timestamp|NoneType|NaN|NA|(?:numpy\.)?ndarray|LazyFrame"
    r"|(?:DataFrame|Series)(?:GroupBy)?|VARCHAR|DOUBLE|BIGINT|INTEGER|INT32|INT64|BOOLEAN|DATE|TIMESTAMP"
)
_PIECE = re.compile(r"""(?<!\w)(['"`])(.*?)\1(?!\w)|[-+]?\d[\w.:/-]*|\w+|[^\w\s.,:;()\[\]'=<>+*/?-]""")
_MASKS = re.compile(rf"[(\['-]*{MASK}(?:[^\w'\"`]*{MASK})*[)\]]*")
_MOST_CHARACTERS = 400


def masked(message: str, names: Collection[str]) -> str:
    """`names` are the columns and other names that may stay. Not even the number of values is left."""

    def keep(piece: re.Match[str]) -> str:
        text = piece[2] if piece[1] else piece[0]
        is_word = not piece[1] and text.lower() in _VOCABULARY
        return piece[0] if is_word or text in names or _TYPES.fullmatch(text) else MASK

    # Later lines are often a table of the rows at fault.
    first = message.strip().partition("\n")[0][: 10 * _MOST_CHARACTERS]
    if re.fullmatch(r'"(?:None of )?\[.*"', first):  # A KeyError that quotes pandas' whole sentence.
        first = first[1:-1]
    text = _MASKS.sub(MASK, _PIECE.sub(keep, first))[:_MOST_CHARACTERS]
    # A lone "no" or "unknown" may be the value.
    return text if len(text.split()) > 2 or text.strip("'\"") in names else MASK * bool(text)


def masked_exception(message: str, code: str, line: int, names: Collection[str]) -> str:
    """For one that `code` raised on that line, with the names that the code itself spells out."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError as error:
        return error.msg if error.msg == message else masked(message, names)
    except (ValueError, RecursionError):
        return masked(message, names)
    here = [n for n in nodes if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)]
    match here[-1:]:
        case [ast.Assert(msg=ast.expr() as said) | ast.Raise(exc=ast.Call(args=[said, *_]))]:
            parts = said.values if isinstance(said, ast.JoinedStr) else [said]
            own = "".join(str(part.value) if isinstance(part, ast.Constant) else MASK for part in parts)
            if message.startswith(own.partition(MASK)[0].strip()):
                return own
    spelt = {getattr(node, key, None) for node in nodes for key in ("id", "attr", "arg", "module")}
    spelt |= {node.name for node in nodes if isinstance(node, ast.alias)}
    # What the line looks up is its own, unlike what it compares a value with.
    for node in ast.walk(here[-1]) if here else ():
        given = [node.slice] if isinstance(node, ast.Subscript) else []
        given += [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []
        items = [item for each in given for item in (each.elts if isinstance(each, ast.List) else [each])]
        spelt |= {item.value for item in items if isinstance(item, ast.Constant)}
    own_names = {each for each in spelt if type(each) is str}
    terms = (
        term for each in own_names if "~" in each for term in re.findall(r"(?<!['\"\w])[^\W\d]\w*", each)
    )
    return masked(message, {*names, *own_names, *terms})


def exception_name(name: str) -> str:
    """Code can make a class of any name, so only those of Python and of installed libraries are told."""
    if isinstance(getattr(builtins, name, None), type):
        return name
    waiting: list[type] = [Exception]
    for cls in waiting:
        waiting += type.__subclasses__(cls)
        with suppress(Exception):
            if cls.__module__ != "__main__" and vars(sys.modules[cls.__module__]).get(name) is cls:
                return name
    return "An exception"

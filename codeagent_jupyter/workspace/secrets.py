"""The one redactor: it keeps credentials from the model, the disk and child processes.

It removes what `credentials` recognises, and every value that it has learned: from the environment, the
provider, the user's variables, `getpass`, or an earlier match.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from ..core.artifacts import Artifact
from ..core.tools import ToolResult
from ..system.keyboard import TYPED, note_typed_passwords
from .credentials import (
    MARK,
    Span,
    column_secrets,
    find_credentials,
    is_credential,
    is_distinctive,
    is_placeholder,
    names_a_secret,
    secret_cells,
    unfinished_credential,
)
from .texts import NamespaceTexts, value_column

# The environment holds settings and no data, so more of its names count than a variable's do.
_SECRET_NAME = re.compile(
    r"(SECRET|PASSWORD|PASSWD|PASSPHRASE|TOKEN|APIKEY|CREDENTIAL|CONNECTION_?STRING)S?(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|DSN|COOKIE|WEBHOOK)(_|$)|_PWD$",
    re.IGNORECASE,
)
# These say something about a secret without being one: SSH_AUTH_SOCK, TOKEN_FILE, AUTH_MODE.
_ABOUT_A_SECRET = re.compile(
    r"_(SOCK|FILE|PATH|DIR|NAME|TYPE|MODE|METHOD|COLUMN)$|MAX_.*TOKENS$"
    r"|^GIT_CONFIG_KEY_\d+$|(PARTITION|SORT|PRIMARY|FOREIGN)_KEYS?$",
    re.IGNORECASE,
)
# No child process works without these, even if a weak password is also a folder's name.
_ESSENTIAL = ("PATH", "HOME")
# A shorter value is removed only where it is a whole word.
_SHORTEST = 8
# A secret that was cut short, as pandas does in a cell, is known by this many leading characters.
_HEAD = 20
_ELLIPSIS = re.compile(r"…|\.\.\.")
# Read numbers its lines.
_HEADING = r"""[\w"' ()\[\]/.#%$&+*:?-]{0,64}+"""
_HEADINGS = re.compile(rf"(1\t)?\ufeff?({_HEADING}([,;\t])(?:{_HEADING}\3){{0,2000}}+{_HEADING})\r?\n")
_LINE = {False: re.compile(r"(.+)"), True: re.compile(r"\d+\t(.+)")}
_JSON_STRING = re.compile(r'("[\w-]{1,64}": ?)?("(?:[^"\\]++|\\.)*+")')
# Each costs a pass over every text. One that is forgotten is still removed wherever it is recognised.
_MOST_FOUND = 300
_MOST_PASSED = 20_000
_STREAM_CONTEXT = 200
# Every stored event is walked, and asking `Mapping` about a value is slow.
_PLAIN, _MAPPINGS, _SEQUENCES = (int, float, type(None)), (dict, Mapping), (list, tuple)


class Secrets:
    """Removes credentials from text. `keys` gives those that are set elsewhere, such as a provider's.

    `version` changes when text that has passed might no longer pass.
    """

    def __init__(
        self, keys: Callable[[], Iterable[str]] = tuple, namespace: dict[str, Any] | None = None
    ) -> None:
        note_typed_passwords()
        self.version = 0
        self._keys = keys
        self._texts = NamespaceTexts({} if namespace is None else namespace)
        self._lock = threading.RLock()
        self._seen: object = None
        self._for_children: dict[str, str] = {}
        self._given: set[str] = set()
        self._found: dict[str, tuple[str, ...]] = {}
        self._in_frames: dict[str, tuple[str, ...]] = {}
        self._forms: tuple[str, ...] = ()
        self._passed: dict[int, int] = {}
        self._ordinary_names: dict[object, int] = {}
        self._beside_name: dict[tuple[str, str], re.Pattern[str]] = {}
        self._read_settings()

    def refresh(self) -> None:
        """Learn what has been set since, as by `load_dotenv()` or a cell."""
        with self._lock:
            self._read_settings()
            self._read_namespace()

    def environ(self) -> dict[str, str]:
        """The environment for a child process."""
        with self._lock:
            self._read_settings()
            return dict(self._for_children)

    def scrub(self, text: str) -> str:
        # Each turn sends the whole conversation again. A string keeps its hash, so this costs no pass.
        mark, version = hash(text), self.version
        if len(text) < 4 or self._passed.get(mark) == version:
            return text
        clean = self._scrubbed(text)
        if clean == text:
            if len(self._passed) >= _MOST_PASSED:
                self._passed = {}
            self._passed[mark] = version
        return clean

    def known(self) -> frozenset[str]:
        """Every value learned so far, for a worker process to keep from its model too."""
        with self._lock:
            return frozenset({*self._given, *self._found, *self._in_frames})

    def scrub_json(self, value: Any) -> Any:
        """A copy of a JSON value, with every string scrubbed."""
        if isinstance(value, str):
            return self.scrub(value)
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, _MAPPINGS):
            clean, ordinary, version = {}, self._ordinary_names, self.version
            for key, item in value.items():
                if ordinary.get(key) == version:
                    clean[key] = item if type(item) in _PLAIN else self.scrub_json(item)
                    continue
                name, is_telling = self.scrub_json(key), names_a_secret(key)
                is_secret = is_telling and isinstance(item, str) and is_credential(key, item)
                clean[name] = MARK if is_secret else self.scrub_json(item)
                if name == key and not is_telling and len(ordinary) < _MOST_PASSED:
                    ordinary[key] = version
            return clean
        if isinstance(value, _SEQUENCES):
            return [self.scrub_json(item) for item in value]
        return value

    def _scrubbed(self, text: str) -> str:
        if text.startswith('{"') and "\\" in text and _is_json(text):
            # Such as a call's arguments. They must stay JSON, and escapes would hide what they hold.
            return _JSON_STRING.sub(self._scrub_member, text)
        spans = _merged([*self._spans(text, len(text)), *_in_csv(text)])
        return _marked(text, spans, 0, len(text)) if spans else text

    def _scrub_member(self, member: re.Match[str]) -> str:
        name, value = member[1] or "", json.loads(member[2])
        clean = MARK if is_credential(name.rstrip('": '), value) else self.scrub(value)
        return self.scrub(name) + (member[2] if clean == value else json.dumps(clean, ensure_ascii=False))

    def _read_settings(self) -> None:
        keys = {*self._keys(), *TYPED}
        # Undecoded, the variables are far quicker to copy, and this runs for every piece of output.
        now = (dict(getattr(os.environ, "_data", os.environ)), keys)
        if now == self._seen:
            return
        environ = dict(os.environ)
        named = {name: value.strip() for name, value in environ.items() if _is_secret_setting(name, value)}
        inside = {name: _credentials_in(value) for name, value in environ.items()}
        values = {*keys, *named.values(), *(each for found in inside.values() for each in found)}
        self._learn(given=(value for value in values if len(value) >= _SHORTEST or value in TYPED))
        self._learn(found=filter(is_distinctive, values))
        for name, value in named.items():
            if value and value not in self._given and (name, value) not in self._beside_name:
                pattern = rf"""{re.escape(name)}['"]?\s?[=:,]\s?['"]?({re.escape(value)})(?!\w)"""
                self._beside_name = self._beside_name | {(name, value): re.compile(pattern)}
                self.version += 1
        self._for_children = {
            name: value
            for name, value in environ.items()
            if name in _ESSENTIAL
            or not (
                name in named
                or inside[name]
                or any(each in value for each in self._given if len(each) >= _SHORTEST)
            )
        }
        self._seen = now

    def _read_namespace(self) -> None:
        # Cells and errors are read whole here, since the model is told only their ends.
        cells = self._texts.new_cells()
        found = [value for text in cells for value in _credentials_in(text) if is_distinctive(value)]
        # What was typed before this package was loaded is known only by where it was put.
        names = _typed_into(cells)
        typed = [os.environ[name] for name in names if name in os.environ]
        for name, text in self._texts.new_values(names):
            if name in names:
                typed.append(text)
            elif is_credential(name, text) and (len(text) >= _SHORTEST or is_distinctive(text)):
                found += [] if os.path.isabs(text) and os.path.isdir(text) else [text.strip()]
            elif len(text) >= 12:
                found += filter(is_distinctive, _credentials_in(text))
        columns = self._texts.new_columns(names_a_secret)
        in_frames = [value for column in columns for value in column_secrets(*column)]
        self._learn(given=typed, found=found, in_frames=filter(is_distinctive, in_frames))

    def _learn(
        self, *, given: Iterable[str] = (), found: Iterable[str] = (), in_frames: Iterable[str] = ()
    ) -> None:
        """What is `given` is kept for good, and of the rest, the latest. A frame's crowd out no others."""
        with self._lock:
            lasting = {v for v in given if len(v) >= 4 and v not in self._given and not _is_stock(v)}
            known = self._given | lasting
            new = [v for v in dict.fromkeys(found) if v not in self._found and v not in known]
            cells = [v for v in in_frames if v not in self._in_frames]
            if not (lasting or new or cells):
                return
            self._given = known
            self._found, self._in_frames = _latest(self._found, new), _latest(self._in_frames, cells)
            spellings = [*self._found.values(), *self._in_frames.values(), *map(_spellings, known)]
            self._forms = tuple({form for forms in spellings for form in forms})
            self.version += 1

    def _spans(self, text: str, whole_until: int) -> list[Span]:
        """In order, and apart. What ends after `whole_until` may be only the start of a value."""
        spans = list(find_credentials(text))
        if spans:
            values = (text[start:end] for start, end in spans if end <= whole_until)
            self._learn(found=filter(is_distinctive, values))
        is_cut = "…" in text or "..." in text
        for form in self._forms:
            if form[:_HEAD] in text:
                spans += _occurrences(form, text)
            if is_cut and len(form) > _SHORTEST:
                spans += _cut_ends(form, text)
        for pattern in self._beside_name.values():
            spans += (match.span(1) for match in pattern.finditer(text))
        # With the marks, so that a value that is part of one changes nothing.
        return _merged([*spans, *_occurrences(MARK, text)]) if spans else spans

    def _unfinished(self, text: str) -> int:
        """Where a secret may have begun that the next piece of a stream would finish; else the length."""
        earliest = unfinished_credential(text)
        for form in self._forms:
            start = text.find(form[0], max(0, len(text) - len(form)))
            while start != -1 and not form.startswith(text[start:]):
                start = text.find(form[0], start + 1)
            if start != -1:
                earliest = min(earliest, start)
        return earliest


class ScrubbedStream:
    """Passes text on as it comes, holding back only what may be the start of a secret."""

    def __init__(self, secrets: Secrets, write: Callable[[str], None]) -> None:
        self._secrets = secrets
        self._write = write
        self._passed = ""  # Its end may name what comes next.
        self._held = ""

    def write(self, text: str) -> None:
        self._secrets.refresh()
        text = self._passed + self._held + text
        self._pass(text, self._secrets._unfinished(text))

    def close(self) -> None:
        if self._held:
            self._secrets.refresh()
            text = self._passed + self._held
            self._pass(text, len(text))

    def _pass(self, text: str, cut: int) -> None:
        done, spans = len(self._passed), self._secrets._spans(text, cut)
        cut = max(done, next((start for start, end in spans if start < cut < end), cut))
        self._passed, self._held = text[max(0, cut - _STREAM_CONTEXT) : cut], text[cut:]
        if cut > done:
            self._write(_marked(text, spans, done, cut))


def without_secret_columns(result: ToolResult) -> ToolResult:
    """The cells that are named `password` or the like go from each table, and from the text about it."""
    cells: set[str] = set()

    def masked(shown: Artifact) -> Artifact:
        if shown["kind"] != "table":
            return shown
        rows = list(shown["payload"]["rows"])
        for row, at in list(secret_cells([column["name"] for column in shown["payload"]["columns"]], rows)):
            cells.update({rows[row][at]} - {MARK})
            rows[row] = [*rows[row][:at], MARK, *rows[row][at + 1 :]]
        return {**shown, "payload": {**shown["payload"], "rows": rows}}

    artifacts = tuple(map(masked, result.artifacts))
    # An HTML table, such as a Styler, has only its text. Its headings can take a few lines.
    for table in re.split(r"(?m)^\[Table (?:not )?shown to the user\]$", result.value)[1:]:
        lines = [line.split(" | ") for line in table.split("\n", 70)[:70]]
        for top, names in enumerate(lines[:6], 1):
            below = [line for line in lines[top:] if len(line) == len(names)]
            cells.update({below[row][at] for row, at in secret_cells(names, below)} - {MARK})
    if not cells:
        return result
    text = result.value
    spans = _merged(span for cell in cells for form in _spellings(cell) for span in _occurrences(form, text))
    return replace(result, value=_marked(text, spans, 0, len(text)), artifacts=artifacts)


def _in_csv(text: str) -> Iterator[Span]:
    """The cells that are named `password` or the like, in a text that starts with a row of headings."""
    if not (first := _HEADINGS.match(text)):
        return
    names = [name.strip('" ') for name in first[2].split(first[3])]
    told = list(filter(names_a_secret, names))
    # Read has seen to the files that are tables. In another, this is a sentence or an import.
    if text.startswith("1\t") and told and all(len(name.split()) > 2 for name in told):
        return
    may_hold = bool(told) or value_column(names) is not None
    mark, rows = first[3], []
    cell = re.compile(rf'{mark}("(?:[^"]|"")*+"|[^{mark}\r]*)')
    for line in _LINE[bool(first[1])].finditer(text, first.end()) if may_hold else ():
        if len(cells := list(cell.finditer(mark + line[1]))) > 1:
            rows.append((line.start(1) - 1, cells))
    for row, at in secret_cells(names, [[each[1].strip('"') for each in cells] for _, cells in rows]):
        start, cells = rows[row]
        yield start + cells[at].start(1), start + cells[at].end(1)


def _latest(known: dict[str, tuple[str, ...]], new: list[str]) -> dict[str, tuple[str, ...]]:
    spelled = known | {value: _spellings(value) for value in new[-_MOST_FOUND:]}
    return dict(list(spelled.items())[-_MOST_FOUND:])


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _marked(text: str, spans: list[Span], position: int, stop: int) -> str:
    parts = []
    for start, end in spans:
        if end > position and start < stop:
            parts += [text[position:start], MARK]
            position = end
    return "".join([*parts, text[position:stop]])


def _occurrences(form: str, text: str) -> Iterator[Span]:
    # The head of a URL is its public host, so a URL only matches whole.
    head = form if "://" in form[:_HEAD] else form[:_HEAD]
    start = text.find(head)
    while start != -1:
        shared = len(form) if text.startswith(form, start) else len(head)
        while shared < len(form) and text.startswith(form[shared], start + shared):
            shared += 1
        end = start + shared
        if len(form) >= _SHORTEST or not re.search(
            r"[^\W_]", text[start - 1 : start] + text[end : end + 1], re.ASCII
        ):
            yield start, end
        start = text.find(head, end)


def _cut_ends(form: str, text: str) -> Iterator[Span]:
    """The start of a value before an ellipsis, and its end after one."""
    if "://" not in form and form[:6] in text:
        for match in re.finditer(re.escape(form[:6]), text):
            cut = _ELLIPSIS.search(text, match.end(), match.start() + _HEAD + 3)
            if cut and form.startswith(text[match.start() : cut.start()]):
                yield match.start(), cut.start()
    if form[-6:] in text:
        for match in re.finditer(re.escape(form[-6:]), text):
            cuts = list(_ELLIPSIS.finditer(text, max(0, match.end() - len(form) - 3), match.start()))
            if cuts and form.endswith(text[cuts[-1].end() : match.end()]):
                yield cuts[-1].end(), match.end()


def _spellings(value: str) -> tuple[str, ...]:
    data = value.encode(errors="backslashreplace")
    escaped = (repr(value)[1:-1], json.dumps(value)[1:-1], quote(data, safe=""), quote_plus(data))
    return tuple({value, unquote(value), *escaped})


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _is_stock(value: str) -> bool:
    return re.fullmatch(r"[A-Za-z_-]+|\W+", value) is not None and is_placeholder(value)


def _is_secret_setting(name: str, value: str) -> bool:
    if not value or not _SECRET_NAME.search(name) or _ABOUT_A_SECRET.search(name):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))


def _credentials_in(text: str) -> list[str]:
    return [text[start:end] for start, end in find_credentials(text)]


def _typed_into(cells: list[str]) -> set[str]:
    """The names that these cells give to an answer to `getpass`."""
    text = "\n".join(cells)
    if "getpass" not in text:
        return set()
    aliases = "|".join(["getpass", *re.findall(r"getpass as (\w+)", text)])
    target = rf"""\b(\w++)['"]?\]?(?:: ?str)? ?[=:] ?(?:[^\n=]{{0,80}} or )?(?:\w+\.)?(?:{aliases})\("""
    return set(re.findall(target, text))

"""Recognises a credential by its shape, or by the name that it is given.

Each pattern starts at a fixed word, and its repeats are bounded or cannot overlap, so time is linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from .texts import setting_rows, value_column

Span: TypeAlias = tuple[int, int]
# From first to last, such a name asks more of its value: `pw` is also a petal's width, `token` a
# tokenizer's, and `key` a table's.
Kind: TypeAlias = Literal["password", "pw", "api key", "token", "key", ""]
_PASSWORDS = ("password", "pw")

MARK = "[secret removed]"

# The start of each vendor's keys, and what follows it.
_VENDORS = {
    "sk- sk_ pk- pk_ rk- rk_ xai- pplx- nvapi- tvly- pcsk_ lsv2_ gsk_ whsec_ sb_secret_": r"[\w-]{20,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ hf_ npm_ r8_ dop_v1_ shpat_ sbp_ ntn_ wandb_v1_": r"\w{30,}",
    "glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- GOCSPX- dckr_pat_ pypi-AgE ya29. hvs.": r"[\w-]{16,}",
    "AKIA ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{35}(?![\w+/=])",
    "dapi": r"[0-9a-f]{32}\b",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "eyJ": r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
}
_PREFIXES = tuple(" ".join(_VENDORS).split())
_VENDOR = re.compile(
    "|".join(
        # Looking behind only after the prefix lets the engine skip to a first letter.
        rf"{re.escape(prefix)}(?<![\w+-]{re.escape(prefix)}){rest}"
        for prefixes, rest in _VENDORS.items()
        for prefix in prefixes.split()
    ),
    re.ASCII,
)
# No vendor's key is shorter, and looking for a word that long takes a twentieth of the time.
SHORTEST_KEY = 20
_IN_A_KEY = bytes(ord("a" if re.fullmatch(rb"[\w.-]", bytes([byte])) else " ") for byte in range(256))
# A name such as `pk_orders_2024` or `sk-toggleable__label`, or a stand-in.
_NO_KEY = re.compile(
    r"(?!sk-(?:proj|ant)-\D*\d)(?:(?:[a-z]{0,18}+(?:[A-Z][a-z]{2,18}+)*+\d{0,4}+|[A-Z]{1,12}+)(?:[-_]|$)){1,12}"
    r"|.{0,16}(?:x{12}|X{12}).*"
)
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_KEY_LINE = re.compile(r"\\[nr]|([A-Za-z0-9+/=]{40,})")
_LAST_KEY_LINE = re.compile(r"(?<!\\)([A-Za-z0-9+/=]{4,39})(?:\s|\\+[nr]|\d+\t){0,9}\Z")
_KEY_CHARACTERS = 13_000
# What a table holds under a heading that is only about passwords, such as a survey's question.
_ORDINARY_CELL = re.compile(
    r"""(?x) (?: [\d\s.,:/+%TZ$€£<>-] | (?<=\d)e(?=[+-]\d) | (?<=\s)(?:[AP]M|UTC|GMT)\b  # a figure or date
        | \b(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?=[ -]\d+,?[ -]|(?<=-...)-\d) )++
    | (?P<words>[^\W\d_]{2,9}[-/][^\W\d_]{2,9})
    | (?=(?P<phrase>.{,19})$|[A-Z].*\b(?:an?|the|of|to|in|i[st]|no[tr]|or|and|for|than|my)\b)(?=.*\ )
        (?: [^\W\d_]++(?!\d) | \d{1,3}+(?!\w) | [\s.,;:'\u2019()/+<>?-] )++
    | (?i:n?(?:var)?char2?|character\ varying|string|text|binary)(?:\(\w+\)|\[\w+\])     # a column's type
    """
)
# No question is headed so, and under it a few words are a password.
_PLAIN_HEADING = re.compile(r"(?i)(?:(?:db|user|admin|login|account|wifi)[ _.-]?)?passw(?:or)?d")
# A warehouse names its own keys so. A vendor's are longer.
_MAY_BE_AN_ID = re.compile(r"(?i)(?:account|client|consumer|master|app|subscription)[ _-]?key")

# These are matched against lower case. The last group that matches is the credential.
_IN_URL = re.compile(
    r"""://(?:[^\s/:"'\\]{0,128}:(?:(?!\d+[/?#,])([^\s"\\@]{1,256}(?:@[^\s:"'\\@,?]{0,64}){0,3})@(?=[\w\[{$%/])"""
    r"""|(?!\d+\b)([^\s/"'\\@.…]{3,256})(?:…|\.\.\.))|(\w{20,256})@)"""
)
_WEBHOOK = re.compile(r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{30,200})")
_HEADER = re.compile(r"(?:bearer|basic|token) ([\w.~+/-]{8,}+=*)")
_AFTER_AUTHORIZATION = re.compile(r"""authorization[\\"'\]]{0,4} ?[:=,] ?[bf]?[\\"']{0,3}\Z""")
_LOGIN = re.compile(
    r"""auth(?: ?= ?)?\(\\?["'][^\s"']{1,128}["'], ?\\?["']([^\s"'\\]{1,256})"""
    r"""|curl [^\n]{0,200}?(?:-u|--user) ["']?[^\s:"']{1,64}:([^\s"'\\]{1,256})"""
    r"""|identified by '([^\s'\\]{1,256})'(?![.,] )|<password>([^\s<]{1,256})</"""
    r"""|(?:password is |密码是)["'`]?(?=[^\s"'`]{0,64}\d)(?=[^\s"'`]{0,64}[a-z])"""
    r"""([!#-&(-\[\]-_a-~]{5,256}[a-z\d][!#$%*]*)"""
    # A line of .netrc, and one of .pgpass that is no IPv6 address.
    r"""|machine \S{1,256}\s{1,9}login \S{1,256}\s{1,9}password ([^\s"'\\]{1,256})"""
    r"""|:(?:5432|5439|\*):(?![\da-f]{0,4}:[\da-f]{0,4}:)[\w*-]{1,64}:[\w*.@-]{1,64}:([^\s"'\\]{1,256})"""
)
# Every match of a pattern holds one of its signs, which are far quicker to look for.
_SIGNS = {
    _IN_URL: ("://",),
    _WEBHOOK: ("hooks",),
    _LOGIN: ("auth", "curl ", "identified by", "password", "密码是", ":543", ":*:"),
}
_WORDS = (
    r"(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|auth|credential|sig(?:nature)?|密码|密钥)"
    r"(?:_?\d\d?|_(?:prod|dev|test|staging|value))?"
)
_NAMED = re.compile(
    f"({_WORDS})"
    r"""(\\*["']\]?)?((?:: ?str)?[ \t]{0,40}(?:=>|:=|=(?!=)|:(?!:)|\uff1a)[ \t]{0,40}|, ?(?=\\*["'])| )"""
)
_NAME_START = re.compile(r"[A-Za-z0-9_-]{0,64}")
_QUOTED = re.compile(
    r"""(?:SecretStr\(|[bru])?(\\*)("{3}|'{3}|["'`])((?:(?!\1\2)(?:\\.|[^\\\n…])){1,4096}+)(?:\1\2|…)"""
)
_BRACED = re.compile(r"\{++((?:[^}\n]|\}\}(?=[^;\"'\s}])){1,256}+)\}")
_BARE = re.compile(r"""[^\s"'`\\…\uff0c。]{1,4096}""")
_BARE_KEY = re.compile(r"[\w.~+/%|-]{1,4096}+(?::[\w.~+/%|-]{1,4096}+){0,2}+=*(?![(\[])", re.ASCII)
_CODE = re.compile(r"[-*&~!@]{0,2}[^\W\d][\w.]*+(?:$|(?=[(\[]|[,;:)\]}]+$|[,)][\w.]+[=(]))")
_FIELD = re.compile(
    r"\w{1,5}|[^\W\d]\w*(?:[(\[].*[)\]]|![rs]|\.[a-z_.]+(?:[(\[].*)?)|[a-z_]*_[a-z]+\d?|[A-Z_]+"
)
_IDENTIFIER = re.compile(
    r"(?:[A-Z]{0,8}+\d{0,5}+(?:[A-Z]?[a-z]{2,}+|[A-Z]$)[._]?|[A-Za-z]++\d?(?:[._]|$)|_|Ed\d{3})++"
)
_SMALL_NUMBER = re.compile(r"[-\d.,e)]{1,5}|-?\d*\.\d+\W*|0x0+")
_PARAMETER = re.compile(r"key|token|(?:x-\w+-)?sig(?:nature)?", re.IGNORECASE)
_SETTER = re.compile(r"""(?:env|get|set|default|option|config)\(\\*["']\Z""")
_LINE_START = re.compile(r"(?:\A|[\n\"']|\\n|\d[\t:]|(?:export|set|env|ENV|-e|#) |\w=[^\s,]* |- )\Z")
_NEXT_SETTING = re.compile(r";(?:\s|\Z|[\"']|\w+(?: \w+){0,3}=)")
_OPENS_A_STRING = re.compile(r"""[(,][bfru]{0,2}["']""")
_LINE_END = re.compile(r"[ \t]*(?:\Z|[\r\n#\"']|\\n)")
_OPEN = re.compile(
    rf"""://|{_WORDS}[\\"'\]]{{0,3}}[ \t=:,\uff1a(>]|bearer |basic |curl |fied by|/services/|/webhooks/"""
    r"|:(?:543\d|\*):|密码是"
)
_LAST_WORD = re.compile(r"[\w.-]*", re.ASCII)

_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|密码|密钥")
_KINDS: dict[Kind, re.Pattern[str]] = {
    "": re.compile(
        r"(?:^| )(?:(?:is|has|use|no|ask|show|hide|need|needs|require|requires|page|next|continuation) .*"
        r"|public key token|(?:trade|top) secret"
        r"|(?:page|public|cache|partition|sort|primary|foreign|idempotency) (?:key|token))$"
    ),
    "pw": re.compile(r"^pw$"),
    "password": re.compile(
        r"(?:password|passwd|passphrase|passcode|密码|(?:^| |db)pwd?"
        r"|(?:db|pg|sql|smtp|ftp|mail|redis|mongo|admin|user|root|proxy|ssh|database) ?pass)$"
    ),
    "api key": re.compile(
        r"(?:secret|密钥|(?:api|secret|access|private|account|license|subscription|signing|encryption|master"
        r"|app|auth|client|consumer) ?key|(?:api|access|auth|refresh|bearer|bot|session) ?token)$"
    ),
    "token": re.compile(r"(?:token|(?:^| )(?:auth|credential|pass))$"),
    "key": re.compile(r"(?:^| )key$"),
}
# Values made of these alone are defaults, types or stand-ins. Removing them would garble ordinary text.
_STOCK_WORDS = """
a access admin an and any api app auth bar bool boolean bytes change changeme client database db default
disabled dummy empty enter env example fake false foo goes here hidden insert int key lm masked me missing
my mypass mypassword mysecret mysql nan needed new nil no none not null object of old optional or pass
passphrase passwd password placeholder postgres pw pwd redacted removed replace required root sample secret
set some str string studio test text the this todo token true undefined unset user username value varchar
yes your yourpassword
"""
_STOCK = frozenset(_STOCK_WORDS.split())
_TEMPLATE = re.compile(
    r"""(?x) <.*> | \[.*\] | .*\{[\w.\[\]'"() ]*\}.* | \{\{.* | \$[{(].* | \$[A-Z_]+ | \$[a-z_]+
    | %(?:\(\w+\))?[sr] | %\w+% | [\W_xX]* | [a-z]+\? | .*(?:\*\*\*|xxxx|XXXX).* | (?i:your)[-_ ].*
    | (?:[A-Z]+_)+(?:PASSWORD|PASS|PWD|KEY|TOKEN|SECRET)                # a variable's name
    | (?:~|\.\.?|[A-Z]:)?[/\\][\w .-]+(?:[/\\]+[\w .()-]+)+/? | /[a-z]+/?  # a path
    | (?:u?[iI]nt|[fF]loat)\d\d? | category                             # a column's type
    | (?i:.*[ ]pass(?:word|phrase)\b.* | pass(?:word|phrase):?[ ].*)    # a label or a message
    """
)
_HASH = re.compile(r"[0-9a-fA-F-]+")
_CHANGES = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{3}))")


def find_credentials(text: str) -> Iterator[Span]:
    """Where the credentials are, in no order. Spans may overlap."""
    has_long_word = b"a" * SHORTEST_KEY in text.encode(errors="replace").translate(_IN_A_KEY)
    for match in _VENDOR.finditer(text) if has_long_word else ():
        if not _NO_KEY.fullmatch(match[0]):
            yield match.span()
    yield from _private_keys(text)
    lower = _lower(text)
    for pattern, signs in _SIGNS.items():
        for match in pattern.finditer(lower) if any(sign in lower for sign in signs) else ():
            start, end = match.span(match.lastindex or 0)
            if _fits("token" if pattern is _IN_URL and match[3] else "password", text[start:end]):
                yield start, end
    for match in _HEADER.finditer(lower):
        value, start = text[match.start(1) : match.end(1)], match.start()
        if _AFTER_AUTHORIZATION.search(lower, max(0, start - 24), start):
            if not is_placeholder(value):
                yield match.span(1)
        elif lower.startswith("bearer", start) and _fits("api key", value) and len(value) >= 16:
            yield match.span(1)
    position = 0
    while named := _NAMED.search(lower, position):
        span = _value(text, named)
        position = span[1] if span else named.end(1)
        if span:
            yield span


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, key or attribute of this name holds a credential, given its value."""
    return _fits(kind_of(name), value)


@lru_cache(4096)
def kind_of(name: str) -> Kind:
    words = " ".join(_NAME_PARTS.findall(name[-64:])).lower()
    words = re.sub(r" (?:prod|dev|test|staging|value)$|(?<=key)s$", "", words)
    kinds: list[Kind] = [kind for kind, pattern in _KINDS.items() if pattern.search(words)]
    kind: Kind = kinds[0] if kinds else ""
    # FRED_KEY is a setting, where `row_key` is data.
    return "token" if kind == "key" and name.isupper() and " " in words else kind


def is_placeholder(value: str) -> bool:
    if len(value) > 256:
        return False
    if MARK in value or _TEMPLATE.fullmatch(value):
        return True
    return _STOCK.issuperset(re.split(r"[-_. :]+", value.lower().strip("-_. :")))


def secret_cells(names: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[tuple[int, int]]:
    """By row and column: those under a telling heading, and in a table of settings, beside a telling key."""
    for at, name in enumerate(names):
        if names_a_secret(name):
            for n, row in enumerate(rows) if holds_secrets(at, names, rows) else ():
                yield from ((n, each) for each in secret_places(at, names, row))
    if (place := value_column(names)) is not None:
        keys = [row[place - 1] if len(row) > place else None for row in rows]
        for n in setting_rows(names[place], keys, names_a_secret):
            places = _places_under(place, names, rows[n])
            if column_secrets(str(keys[n]), rows[n][place : places.stop]):
                yield from ((n, each) for each in places)


def holds_secrets(at: int, names: Sequence[str], rows: Iterable[Sequence[object]]) -> bool:
    cells = (row[each] for row in rows for each in _places_under(at, names, row))
    return bool(column_secrets(names[at], cells))


def secret_places(at: int, names: Sequence[str], row: Sequence[object]) -> range:
    """Each cell that may be a secret column's. In a short row, those that are missing may have come first."""
    places = range(max(0, at - max(0, len(names) - len(row))), _places_under(at, names, row).stop)
    has_one = any(isinstance(cell := row[each], str) and is_credential(names[at], cell) for each in places)
    return places if has_one else range(0)


def _places_under(at: int, names: Sequence[str], row: Sequence[object]) -> range:
    """Where a row may have a heading's value. A separator that was not quoted shifts or splits it."""
    return range(at, min(len(row), at + 1 + max(0, len(row) - len(names))))


def column_secrets(name: str, cells: Iterable[object]) -> list[str]:
    """None in a column of words, phrases, figures or dates alone, such as the answers to `reuse_password`."""
    texts = [cell for cell in cells if isinstance(cell, str) and is_credential(name, cell)]
    shortest = 16 if _MAY_BE_AN_ID.search(name) else 0
    telling = (text for text in texts if len(text) >= shortest and is_distinctive(text))
    return [] if all(_is_ordinary(name, text) for text in telling) else texts


def _is_ordinary(heading: str, cell: str) -> bool:
    if "phrase" in heading.lower() or not (match := _ORDINARY_CELL.fullmatch(cell)):
        return False
    return not ((match["words"] or match["phrase"]) and _PLAIN_HEADING.fullmatch(heading))


def is_distinctive(value: str) -> bool:
    """Whether it can be removed everywhere with no harm to ordinary words, names and numbers."""
    if len(value) < 6 or is_placeholder(value):
        return False
    return len(value) >= 20 or not re.fullmatch(r"[A-Z]?[a-z_. ]+|[A-Z_]+|[\d.]{,7}", value)


def names_a_secret(name: object) -> bool:
    # Not `key` or `token`, which our own events and a provider's use for what is no credential.
    return isinstance(name, str) and kind_of(name) in ("password", "api key")


def unfinished_credential(text: str) -> int:
    """Where a credential may have begun that more text would finish; else the length."""
    earliest = len(text)
    edges = list(_KEY_EDGE.finditer(text, max(0, earliest - _KEY_CHARACTERS)))
    if edges and edges[-1][1] == "BEGIN":
        earliest = edges[-1].start()
    line = max(text.rfind("\n"), text.rfind("\r"), len(text) - _KEY_CHARACTERS) + 1
    if opened := _OPEN.search(_lower(text[line:])):
        earliest = min(earliest, line + opened.start())
    word = _before(_LAST_WORD, text[line:], len(text) - line, _KEY_CHARACTERS)
    if word and (word.startswith(_PREFIXES) or any(prefix.startswith(word) for prefix in _PREFIXES)):
        earliest = min(earliest, len(text) - len(word))
    return earliest


def _lower(text: str) -> str:
    # The one letter whose lower case is longer, which would shift every span.
    return text.replace("İ", "I").lower()


def _before(run: re.Pattern[str], text: str, end: int, most: int) -> str:
    """The run of characters that stops at `end`."""
    match = run.match(text[max(0, end - most) : end][::-1])
    return match[0][::-1] if match else ""


def _has_digits(value: str) -> bool:
    return re.search(r"\d{4}", value) is not None


def _fits(kind: Kind, value: str) -> bool:
    if not kind or len(value) < 3 or is_placeholder(value):
        return False
    if kind in _PASSWORDS:
        return kind == "password" or bool(re.search(r"[\d!@#$]", value) and re.search(r"[A-Za-z]{2}", value))
    if len(value) < 8 or not value.isascii() or re.search(r"\s|://", value):
        return False
    changes = len(_CHANGES.findall(value))
    if kind == "api key":
        return bool(changes or re.search(r"\d", value)) or (len(value) >= 16 and value.isalpha())
    if value.startswith("0x"):  # A coin's address.
        return False
    if kind == "token":
        return len(value) >= 12 and (
            changes >= 3 or (_has_digits(value) and bool(re.search("[A-Za-z]{2}", value)))
        )
    mixed = not (value.islower() or value.isupper() or _HASH.fullmatch(value))
    return len(value) >= 24 and mixed and changes >= len(value) / 5 and not re.search(r"[.:]", value)


def _private_keys(text: str) -> Iterator[Span]:
    """Line by line, so that line numbers hold. A cut may have taken either edge."""
    edges = list(_KEY_EDGE.finditer(text))
    for index, edge in enumerate(edges):
        before = edges[index - 1] if index else None
        if edge[1] == "BEGIN":
            following = edges[index + 1].start() if index + 1 < len(edges) else len(text)
            start, end = edge.end(), min(following, edge.end() + _KEY_CHARACTERS)
        else:
            start, end = max(before.end() if before else 0, edge.start() - _KEY_CHARACTERS), edge.start()
        lines = [line.span(1) for line in _KEY_LINE.finditer(text, start, end) if line[1]]
        yield from lines
        if edge[1] == "END" and (lines or end - start < 48):
            rest = lines[-1][1] if lines else start
            if end - rest < 64 and (last := _LAST_KEY_LINE.search(text, rest, end)):
                yield last.span(1)


def _value(text: str, named: re.Match[str]) -> Span | None:
    """The credential after a name and its separator, if that is what follows."""
    name = _before(_NAME_START, text, named.start(), 64) + text[named.start() : named.end(1)]
    start, at, name_is_quoted, separator = named.end(1) - len(name), named.end(), named[2], named[3]
    if text[start - 1 : start] == "\\" and name[0] in "nt":
        name, start = name[1:], start + 1
    before = text[max(0, start - 80) : start]
    in_query = separator == "=" and before.endswith(("?", "&", "&amp;"))
    kind = "api key" if in_query and _PARAMETER.fullmatch(name) else kind_of(name)
    if not kind:
        return None
    if separator[0] == "," and not (name_is_quoted and _SETTER.search(before)):
        return None
    if separator == " " and (name_is_quoted or not (name.startswith("--") or name.isupper())):
        return None
    if quoted := _QUOTED.match(text, at):
        # In `input("Password: "), f("x")` the quote closes a string, and what follows is code.
        closes = not name_is_quoted and before.rpartition("\n")[2].count(quoted[2]) % 2 and not quoted[1]
        is_code = re.match(r"\W" if closes else r"\s|[,)\]}+](?:\s|\W*$)", quoted[3])
        return quoted.span(3) if not is_code and _fits(kind, quoted[3]) else None
    if separator == " " and not name.startswith("--"):
        return None
    if separator == "=" and (braced := _BRACED.match(text, at)):
        # `Pwd={a;b}` quotes a value, and `Pwd={password}` in an f-string names one.
        is_field = _FIELD.fullmatch(braced[1].strip()) or (braced[1].isalpha() and kind_of(braced[1]))
        return braced.span(1) if kind in _PASSWORDS and not is_field and _fits(kind, braced[1]) else None
    if not (bare := (_BARE if kind in _PASSWORDS else _BARE_KEY).match(text, at)):
        return None
    value = bare[0]
    beside_others = before.rstrip(" ").endswith(";") or _NEXT_SETTING.search(text, at, bare.end() + 24)
    if in_list := in_query or (separator == "=" and bool(beside_others)):
        value = value.partition("&" if in_query else ";")[0]
    is_setting = in_list or (separator == "=" and (name[0] == "-" or _LINE_START.search(before)))
    if kind in _PASSWORDS:
        end = at + len(value)
        is_last = _LINE_END.match(text, end) and not _OPENS_A_STRING.search(text, at, end + 1)
        in_yaml = separator.startswith(": ") and not name_is_quoted
        value = _bare_password(value, is_setting=bool(is_setting), is_last=bool(is_last), in_yaml=in_yaml)
    elif not (in_list or (is_setting and name.isupper())) and _IDENTIFIER.fullmatch(value):
        return None
    return (at, at + len(value)) if _fits(kind, value) else None


def _bare_password(value: str, *, is_setting: bool, is_last: bool, in_yaml: bool) -> str:
    """The password that starts an unquoted value, or nothing if that is code or prose.

    `is_setting` is for where no variable could stand, as in a .env file. `is_last` is on its line.
    """
    if not (code := _CODE.match(value)):
        if value[0] in "([{<" or (value[0] in "-:" and len(value) < 8) or _SMALL_NUMBER.fullmatch(value):
            return ""
        if is_setting or is_last:
            return value
        return value.rstrip(",;.)") if re.search(r"\d", value) else ""
    word, follows = code[0], value[code.end() :]
    if is_setting and is_last and value[-1] not in "()[]," and not ("." in word and kind_of(word)):
        return value
    if "." in word or follows.startswith(("(", "[", ",", ")") if is_setting else ("(", "[")):
        return ""
    if is_setting or _has_digits(word):
        return word
    if "_" in word or (word.islower() and kind_of(word) and not in_yaml):
        return ""
    is_plain_yaml = in_yaml and is_last and not follows and word.islower()
    return word if is_plain_yaml or (len(word) >= 6 and re.search(r"\d", word)) else ""

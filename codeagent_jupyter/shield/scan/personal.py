"""Personal data and secrets that nobody registered, known by their form and checksum."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ...workspace.credentials import find_credentials
from .text import Span

KINDS = ("email", "phone", "card", "iban", "national id", "secret")

# Every repeat is bounded, or starts only where the run does, so that no pattern is quadratic.
_EMAIL = re.compile(
    # No space sets an address apart from Chinese or Japanese, so it starts where those letters end.
    r"(?:(?<![^\W\u3040-\u9fff]|[.+%-])(?!git@)(?:[^\W\u3040-\u9fff]|[.+%-]){1,64}|[\u3040-\u9fff]{1,4})"
    r"@(?:[^\W_][\w-]{0,62}\.){1,6}"
    r"(?:(?!py|js|md)[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|name|app|dev|xyz|health|email|online|cloud|tech"
    r"|site|example|test|invalid|local)(?![a-z0-9_(])",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?=[0-9A-Z(+])(?<![A-Za-z0-9_.+-])(?:"
    r"(?P<iban>[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?)"
    r"|(?P<chinese>[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx])"
    r"|(?P<card>[2-6]\d{12,18}"
    r"|(?<!\d )[2-6]\d{3}(?P<gap>[ -])(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{5})(?! \d))"
    r"|(?P<unionpay>(?<!\d )62\d\d(?: \d{4}){3} \d{3}(?! \d))"
    r"|(?P<ssn>(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4})"
    r"|(?P<nino>[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D])"
    r"|(?P<cpf>\d{3}\.\d{3}\.\d{3}-\d\d)"
    r"|(?P<nhs>(?<!\d )\d{3} \d{3} \d{4}(?! \d))"
    r"|(?P<abroad>\+[1-9]\d{0,2}(?:[ -]?\(?\d{1,4}\)?){2,5})"
    r"|(?P<phone>(?:1[ -])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d-\d{3}-|[2-9]\d\d\.\d{3}\.)\d{4}"
    r"|(?:86[ -]?)?1(?:[38]\d|4[5-9]|[59][0-35-9]|6[2567]|7[0-8])(?:\d{8}|(?: \d{4}){2}(?! \d))"
    r"|1[3-9]\d-\d{4}-\d{4}|0[12]\d[ -]\d{8}|\(0[1-9]\d\d?\) ?\d{7,8}"
    r"|0[1-9]\d{2,3}[ -]\d{6,8}|0[1-9]\d \d{4} \d{4})"
    r")(?![A-Za-z0-9_]|[.-]\d)",
    re.ASCII,
)


def find_personal(text: str) -> Iterator[Span]:
    for line in re.finditer(r"(?m)^[^\n@]*@.*", text) if "@" in text else ():
        yield from (Span(*match.span(), "email") for match in _EMAIL.finditer(text, *line.span()))
    yield from (Span(*match.span(), kind) for match in _NUMBER.finditer(text) if (kind := _kind(match)))
    yield from (Span(*span, "secret") for span in find_credentials(text))


def is_personal(value: str) -> bool:
    match = _NUMBER.fullmatch(value)
    return bool(_kind(match) if match else _EMAIL.fullmatch(value))


def _kind(match: re.Match[str]) -> str | None:
    kind, valid = _CHECKS[match.lastgroup or ""]
    return kind if valid(re.sub(r"[\W_]", "", match[0])) else None


def _luhn(number: str) -> bool:
    doubled = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(number)))
    return sum(value - 9 * (value > 9) for value in doubled) % 10 == 0


def _iban(code: str) -> bool:
    return len(code) >= 15 and int("".join(str(int(char, 36)) for char in code[4:] + code[:4])) % 97 == 1


def _chinese_id(code: str) -> bool:
    values = [10 if char in "Xx" else int(char) for char in code]
    return sum(value << at for at, value in enumerate(reversed(values))) % 11 == 1


def _weighted(digits: str) -> int:
    return sum(int(digit) * weight for weight, digit in enumerate(reversed(digits), 1))


def _cpf(number: str) -> bool:
    return all(-_weighted(number[:size] + "0") % 11 % 10 == int(number[size]) for size in (9, 10))


_CHECKS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "iban": ("iban", _iban),
    "chinese": ("national id", _chinese_id),
    "card": ("card", lambda number: len(number) >= 14 and _luhn(number)),
    "unionpay": ("card", _luhn),
    "ssn": ("national id", bool),
    "nino": ("national id", bool),
    "cpf": ("national id", _cpf),
    "nhs": ("national id", lambda number: _weighted(number) % 11 == 0),
    "abroad": ("phone", lambda number: 9 <= len(number) <= 15),
    "phone": ("phone", bool),
}

"""Units of measure, so that 5,400 seconds in a result supports 1.5 hours in the answer."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    """A value in it is `value * size + zero` in the first unit of its `quantity`."""

    quantity: str
    size: float
    zero: float = 0.0

    def converted(self, value: float, to: Unit) -> float:
        return (value * self.size + self.zero - to.zero) / to.size


_DAY = 86_400.0
_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "s sec second 秒": 1,
        "ms millisecond 毫秒": 1e-3,
        "min minute 分钟": 60,
        "h hr hour 小时": 3600,
        "d day 天": _DAY,
        "wk week 周": 7 * _DAY,
        "month 个月": 365.25 / 12 * _DAY,
        "yr year": 365.25 * _DAY,
    },
    "mass": {
        "g gram 克": 1,
        "mg milligram 毫克": 1e-3,
        "kg kilogram kilo 千克 公斤": 1e3,
        "tonne 吨": 1e6,
        "lb pound 磅": 453.59237,
        "oz ounce": 28.349523125,
    },
    "length": {
        "m metre meter 米": 1,
        "mm millimetre millimeter 毫米": 1e-3,
        "cm centimetre centimeter 厘米": 1e-2,
        "km kilometre kilometer 千米 公里": 1e3,
        "inch inches 英寸": 0.0254,
        "ft foot feet 英尺": 0.3048,
        "mi mile 英里": 1609.344,
    },
    "volume": {"l litre liter 升": 1, "ml millilitre milliliter 毫升": 1e-3},
    "energy": {"wh": 1, "kwh": 1e3, "mwh": 1e6, "gwh": 1e9},
    "data": {
        "byte 字节": 1,
        **{f"{prefix}b": 1000.0**power for power, prefix in enumerate("kmgt", 1)},
        **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", 1)},
    },
}
_UNITS = {
    name: Unit(quantity, size)
    for quantity, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_UNITS |= dict.fromkeys(["°c", "celsius", "摄氏度"], Unit("temperature", 1))
_UNITS |= dict.fromkeys(["°f", "fahrenheit", "华氏度"], Unit("temperature", 5 / 9, -160 / 9))

_NAMES = sorted(_UNITS, key=len, reverse=True)
_LATIN = "|".join(name for name in _NAMES if name[-1].isascii())
_CHINESE = "|".join(name for name in _NAMES if not name[-1].isascii())
_AFTER = re.compile(rf"(?i)[*_]*\s?(?:({_LATIN})s?(?![a-z\d/^²³])|({_CHINESE}))")
_WORD = re.compile(rf"(?i)(?<![a-z])({_LATIN})s?(?![a-z])|({_CHINESE})")
# Each of these is as often a variable or a method, so it counts only as in `5 g`, `mass_g` and `mass (g)`.
_SYMBOLS = {"s", "h", "d", "g", "m", "l", "min"}
_SYMBOL_AFTER = re.compile(r"(?:\d ?|[a-z]_|[a-z] [(\[])\Z")


def named_in(text: str) -> set[Unit]:
    return {
        _UNITS[name]
        for found in _WORD.finditer(text)
        if (name := (found[1] or found[2]).lower()) in _UNITS
        and (name not in _SYMBOLS or _SYMBOL_AFTER.search(text[max(found.start() - 3, 0) : found.start()]))
    }


def unit_at(text: str, position: int) -> Unit | None:
    found = _AFTER.match(text, position)
    return _UNITS.get((found[1] or found[2]).lower()) if found else None

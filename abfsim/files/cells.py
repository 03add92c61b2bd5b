"""Reading single cells as people write them."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[+-]?\d{1,30}([.,]0{1,2})?", re.ASCII)
_SCIENTIFIC = re.compile(r"[+-]?\d(\.\d+)?e[+-]\d{1,2}", re.IGNORECASE | re.ASCII)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED_GROUP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(\D|$))")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", ""), False)

TRUTHS = {"true": 1.0, "false": 0.0}
MISSING = frozenset(("", "na", "n/a", "nan", "null", "none", "#n/a"))
MINUS_INFINITY = frozenset(("-inf", "−inf", "-infinity", "-∞", "−∞"))


def parse_number(text: str, decimal_mark: str) -> float | None:
    """A finite number such as 0.35, 35%, 7/20 or 1,234.5; None if the text is none."""
    text = _SPACED_GROUP.sub("", text.replace("−", "-")).strip()
    if text.count("/") == 1:
        top, bottom = (parse_number(side, decimal_mark) for side in text.split("/"))
        return top / bottom if top is not None and bottom else None
    # Shifting the decimal point, unlike dividing, makes 35% the very same float as 0.35.
    text, shift = (text[:-1].strip(), "e-2") if text.endswith("%") else (text, "")
    other_mark = "," if decimal_mark == "." else "."
    if other_mark in text:
        if not _GROUPED[decimal_mark].fullmatch(text):
            return None
        text = text.replace(other_mark, "")
    text = text.replace(",", ".") + shift
    if not _PLAIN.fullmatch(text):
        return None
    return value if math.isfinite(value := float(text)) else None


def telling_examples(texts: Iterable[str]) -> dict[str, str]:
    """For "." and ",", a text that is a number only with that decimal mark; for "?", one that
    reads differently with each."""
    examples: dict[str, str] = {}
    for text in texts:
        if "," in text or ("." in text and "." not in examples):
            with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
            if with_point != with_comma:
                mark = "," if with_point is None else "." if with_comma is None else "?"
                examples.setdefault(mark, text)
    return examples


def parse_whole(text: str) -> int | None:
    """An integer, also as spreadsheets, data frames and `savetxt` write it: 3.0 or 3.00e+00."""
    if _SCIENTIFIC.fullmatch(text):
        return int(value) if (value := Fraction(text)).denominator == 1 else None
    return int(re.split("[.,]", text)[0]) if _WHOLE.fullmatch(text) else None


def parse_flag(text: str) -> bool | None:
    number = parse_number(text.replace(",", "."), ".")
    return bool(number) if number in (0, 1) else _FLAGS.get(text.lower())

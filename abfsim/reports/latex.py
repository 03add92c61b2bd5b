"""Any text as LaTeX that pdfTeX compiles with no package."""

import re
import unicodedata

from .. import formulas

_TEXT = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "…": r"\dots{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "€": r"\texteuro{}",
    "ß": r"\ss{}",
    **{
        letter: rf"\{name}{{}}"
        for letter, name in zip(
            "æœøłÆŒØŁ", ["ae", "oe", "o", "l", "AE", "OE", "O", "L"], strict=True
        )
    },
}
_MATHEMATICS = {"±": r"\pm", "−": "-", "×": r"\times", "·": r"\cdot", "≤": r"\leq", "≥": r"\geq"}
_MATHEMATICS |= {"‖": r"\|", "√": r"\surd", "∞": r"\infty", "→": r"\to", "ᵀ": r"{}^\top"}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHEMATICS[_letter] = "\\" + (_name.title() if _letter.isupper() else _name.lower())
_SIGN = re.compile(r"\A-(?=\d[\d,.e+± -]*\Z)")  # of a number, where LaTeX would set a hyphen
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def as_latex(label: str) -> str:
    label = _SIGN.sub("−", label)
    return formulas.rewritten(label, _text, "${}$".format)


def _text(text: str) -> str:
    """A character that LaTeX's standard fonts lack is shown as its code point."""
    letters = re.findall("(.)([\u0300-\u036f]*)", unicodedata.normalize("NFD", text))
    return "".join(_accented(_character(letter), marks) for letter, marks in letters)


def _character(character: str) -> str:
    if character in _MATHEMATICS:
        return f"${_MATHEMATICS[character]}$"
    return _TEXT.get(
        character, character if character.isascii() else f"{{[U+{ord(character):04X}]}}"
    )


def _accented(letter: str, marks: str) -> str:
    for mark in marks:
        if mark == "\u0302" and letter.startswith("$") and letter.endswith("$"):
            letter = rf"$\hat{{{letter[1:-1]}}}$"
        elif mark in _ACCENTS and letter.isalpha():
            letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
        else:
            letter += _character(mark)
    return letter

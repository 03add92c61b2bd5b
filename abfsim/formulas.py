r"""Mathematics in a label, which stands between \( and \). All other text stays text."""

import functools
import re
from collections.abc import Callable

from .errors import note

_MARKED = re.compile(r"\\\((.+?)\\\)")


def rewritten(label: str, on_text: Callable[[str], str], on_formula: Callable[[str], str]) -> str:
    """The label, with each stretch of text and each formula passed through its function."""
    pieces, done = [], 0
    for marked in _MARKED.finditer(label):
        if _is_formula(formula := marked[1].strip()):
            pieces += [on_text(label[done : marked.start()]), on_formula(formula)]
            done = marked.end()
    return "".join([*pieces, on_text(label[done:])])


@functools.cache
def _is_formula(text: str) -> bool:
    """Matplotlib judges for the tables too, so that a label reads the same everywhere."""
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${text}$")
    except ValueError:
        pass
    else:
        if text.isascii() and not re.search("[$%#&]", text):  # these would derail LaTeX
            return True
    note(rf"\({text}\) is shown as text: it is no formula that Matplotlib and LaTeX both read")
    return False

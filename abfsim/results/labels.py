"""Finding a learner by its label, to which abfsim may have added a preset or "(tuned)"."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .. import checks
from ..storage.description import Description

TUNED = " (tuned)"
_ADDED_PRESET = re.compile(r"(?<=:)preset=(auto|practical),|:preset=(auto|practical)$")


def as_given(label: str) -> str:
    """A label without those additions."""
    return _ADDED_PRESET.sub("", label.removesuffix(TUNED))


def learner_key(described: Description) -> str:
    """The label that one entry of a study has on all its models, whatever preset each chose."""
    label = described.label
    return as_given(label) if "preset" in (described.defaulted or ()) else label.removesuffix(TUNED)


def learners_of(study: Iterable[Description]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(learner_key, study)))


def reference_label(name: Any, candidates: Sequence[Any]) -> str:
    """`name` is a label, or the name of an algorithm that stands under just one label."""
    labels = dict.fromkeys(item.label for item in candidates)
    if name in labels or name in map(as_given, labels):
        return name
    same = {item.label for item in candidates if item.algorithm == name}
    return same.pop() if len(same) == 1 else checks.choice("reference", name, labels)

"""What each array of an .npz or .mat file means. One that means nothing here is named in a note."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from .. import archives, checks
from ..errors import InputError
from ..models.changing import SAVED
from ..models.outcomes import Outcomes
from .matlab import read_matlab

LINEAR = ("features", "psi", "theta")
OUTCOMES = tuple(f"outcome_{name}" for name in Outcomes.__annotations__)
LABELS = ("state_labels", "action_labels")
NAMED_BY_OPTION = ("transitions", "rewards", *LINEAR, "offered", *LABELS)
VALUE_OR_NAME = ("initial", "terminal", "discount")

_SCALARS = ("horizon", "discount", "can_end", "noise", "noise_scale", "return_bound", "layout")
_OWN = {name: name for name in (*NAMED_BY_OPTION, *VALUE_OR_NAME, *OUTCOMES, *SAVED, *_SCALARS)}
_OWN |= {"p": "transitions", "r": "rewards"}
# The usual names, without case and underscores.
_USUAL = {
    "transitions": r"transition(prob(s|abilities)?|matri(x|ces))?|nextstates?",
    "rewards": r"reward(matrix)?",
    "horizon": r"h",
    "discount": r"discountfactor|gamma",
    "initial": r"(init|initial|start|starting)(states?)?(dist|distrib|distribution|probs?"
    r"|probabilities|vector)?|isd|(mu|nu|rho|d|p|s|x)0",
    "terminal": r"(is)?(terminal|terminated|termination|done|end|final)s?(states?)?(mask|flags?)?",
    "final reward": r"(terminal|final)(reward|cost|value)s?",
    "doubtful discount": r"beta|discountrate",
}


def read_variables(path: Path, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The arrays under abfsim's names, and each name in the file with its meaning, or "".

    An option that holds an array's name gives that array its meaning. Others override the file.
    """
    found: dict[str, str] = {}
    named = {
        key: value
        for key in (*NAMED_BY_OPTION, *VALUE_OR_NAME)
        if isinstance(value := options.get(key), str)
    }

    def is_wanted(name: str) -> bool:
        found[name] = _meaning(name)
        return name in named.values() or found[name] not in ("", *options)

    is_matlab = path.suffix.lower() == ".mat"
    loaded = (read_matlab if is_matlab else archives.read_arrays)(path, is_wanted)
    variables = {}
    order: Any = "F" if is_matlab else "C"  # MATLAB numbers the cells of a map by columns
    for key, name in named.items():
        if name in loaded or key not in ("initial", "terminal"):  # or else it is a state's label
            variables[key] = loaded[checks.choice(f"array for {key}:", name, found)]
            variables[key] = _shaped(key, name, variables[key], order)
    found |= {name: key for key, name in named.items() if key in variables}
    for meaning in dict.fromkeys(found[name] for name in loaded if found[name] not in options):
        names = [name for name in loaded if found[name] == meaning]
        fitting = [name for name in names if _fits(meaning, name, loaded[name])]
        used = _foremost(meaning, fitting, loaded)
        found |= {name: "" for name in names if name not in used}
        if used:
            variables[meaning] = _shaped(meaning, used[0], loaded[used[0]], order)
    _refuse_doubtful(variables, found, has_discount="discount" in options)
    return variables, found


def _meaning(name: str) -> str:
    """A struct's field, such as mdp.P, means what it would alone."""
    name = name.rpartition(".")[2].lower()
    key = re.sub(r"[\W_]", "", name)
    usual = (meaning for meaning, pattern in _USUAL.items() if re.fullmatch(pattern, key))
    return _OWN.get(name) or next(usual, "")


def _fits(meaning: str, name: str, value: Any) -> bool:
    """A mere symbol, such as H or P0, has its usual meaning only with the usual shape."""
    symbol = name.rpartition(".")[2].lower().replace("_", "")
    size = len(value) if isinstance(value, list) else np.prod(value.shape)
    if symbol in ("h", "gamma", "beta"):
        return bool(size == 1)
    if meaning == "initial" and symbol.endswith("0"):
        return (size in getattr(value, "shape", ()) and size > 1) or (
            size == 1 and symbol[0] in "sx"
        )
    return True


def _foremost(meaning: str, names: list[str], loaded: dict[str, Any]) -> list[str]:
    """The arrays that count. abfsim's own name comes first, and other names must agree."""
    own = [name for name in names if name.lower() in _OWN]
    rivals = names if meaning == "discount" else own or names
    for name in rivals[1:]:
        if name in own[1:] or not _is_same(loaded[name], loaded[rivals[0]]):
            raise InputError(
                f"it has {meaning} twice, the second time as {name}, after {rivals[0]}. "
                + f"Choose with {meaning}=NAME" * (meaning in (*NAMED_BY_OPTION, *VALUE_OR_NAME))
            )
    return rivals


def _is_same(one: Any, other: Any) -> bool:
    return isinstance(one, np.ndarray) and np.array_equal(one, other)


def _shaped(meaning: str, name: str, value: Any, order: Any) -> Any:
    """Without MATLAB's extra axes."""
    if meaning in _SCALARS or (meaning == "initial" and np.size(value) == 1):
        if np.size(value) != 1:
            raise InputError(f"{name} must be a single value, not of shape {np.shape(value)}")
        value = np.asarray(value).item()
        return bool(value) if meaning == "can_end" and value in (0, 1) else value
    if meaning in ("initial", "terminal") and hasattr(value, "toarray"):
        value = value.toarray()
    return np.ravel(value, order) if meaning in ("initial", *LABELS) else value


def _refuse_doubtful(variables: dict[str, Any], found: dict[str, str], has_discount: bool) -> None:
    """Refuse what would make the model another one than the file's, if it were left out."""
    names = {meaning: name for name, meaning in found.items()}
    if np.any(variables.pop("final reward", 0)):
        raise InputError(
            f"{names['final reward']} seems to be paid at the end, and only steps pay here. Add it "
            "to the rewards of the steps that end an episode, and remove it from the file"
        )
    if (name := names.get("doubtful discount")) and "doubtful discount" in variables:
        value = np.ravel(variables.pop("doubtful discount"))[0]
        has_discount |= "discount" in variables
        if isinstance(value, np.floating) and 0 < value < 1 and not has_discount:
            raise InputError(
                f"{name} = {value:g} may be a discount. If it is, pass discount={value:g}; "
                "otherwise discount=1"
            )
        found[name] = "discount" if has_discount else ""

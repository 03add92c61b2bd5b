"""The algorithms by name."""

import dataclasses
from pathlib import Path
from typing import Any

from .. import checks
from ..errors import InputError, NotApplicableError
from ..learners.settings import Algorithm
from ..specs import parse_settings, parse_spec
from .baselines import LSVIUCB, PSRL, RLSVI, UCBVI, Uniform
from .binary_labels import LabelTS, LabelUCBVI
from .preferences import PRLSVI
from .relsvi import RELSVI, Greedy
from .repo import REPO, TabularREPO
from .segment_labels import SegTS
from .u_po import UPO
from .ucbvi_ts import UCBVITS
from .user_files import FILE_SPEC, declared_in

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in (
        RELSVI,
        REPO,
        TabularREPO,
        UCBVITS,
        LabelUCBVI,
        LabelTS,
        SegTS,
        PRLSVI,
        UPO,
        LSVIUCB,
        UCBVI,
        RLSVI,
        PSRL,
        Greedy,
        Uniform,
    )
}
DECLARED: dict[str, type[Algorithm]] = {}  # by users; the latest of each name


def parse_algorithm(text: str, base: Path = Path()) -> tuple[type[Algorithm], dict[str, Any]]:
    """From a name, or from a Python file within `base`, each with optional settings."""
    if is_file := FILE_SPEC.fullmatch(text):
        _, file, name, listed = is_file.groups()
        return declared_in(base / file, name), parse_settings(listed or "", text)
    name, written = parse_spec(text)
    known = ALGORITHMS | DECLARED
    try:
        return known[checks.choice("algorithm", name, known)], written
    except InputError as error:
        raise InputError(f"{error}. For one of your own, give its .py file") from None


def make_algorithm(name: str, /, **parameters: Any) -> Any:
    """The settings of a named algorithm. `abfsim list` shows the names and their parameters.

    The name may carry parameters as on the command line: "repo:eta_policy=10". It may also be a
    Python file that declares an algorithm with `abfsim.parts`: "mine.py:gamma=2".

    Parameters
    ----------
    name : str
    **parameters
        They override those in the name.

    Returns
    -------
    Algorithm

    Examples
    --------
    >>> print(abfsim.make_algorithm("repo:eta_policy=10", hold=0.25))
    repo:eta_policy=10,hold=0.25
    """
    algorithm, written = parse_algorithm(str(name))
    return with_parameters(algorithm, written | parameters)


def with_parameters(algorithm: type[Algorithm], parameters: dict[str, Any]) -> Algorithm:
    name, names = algorithm.name, [field.name for field in dataclasses.fields(algorithm)]
    if "hold" in parameters and "hold" not in names:
        raise NotApplicableError(
            f"{name} cannot hold its plans: it fits every episode's own answer, and a block has "
            "only sums"
        )
    for key in parameters:
        checks.choice(f"parameter of {name}", key, names)
    return algorithm(**parameters)


def as_algorithm(algorithm: Algorithm | str) -> Algorithm:
    if isinstance(algorithm, str):
        return make_algorithm(algorithm)
    if isinstance(algorithm, type) and algorithm in DECLARED.values():
        return algorithm()
    if not isinstance(algorithm, Algorithm):
        raise InputError(
            f"algorithm must be a name or settings such as abfsim.RELSVI(), not {algorithm!r}. "
            "Wrap a learner of your own in abfsim.PythonLearner or abfsim.CompiledLearner"
        )
    return algorithm

"""The algorithms by name."""

import dataclasses
from typing import Any

from .. import checks
from ..errors import InputError, NotApplicableError
from ..learners.settings import Algorithm
from ..specs import parse_spec
from .baselines import LSVIUCB, PSRL, RLSVI, UCBVI, Uniform
from .binary_labels import LabelTS, LabelUCBVI
from .preferences import PRLSVI
from .relsvi import RELSVI, Greedy
from .repo import REPO, TabularREPO
from .ucbvi_ts import UCBVITS

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in (
        RELSVI,
        REPO,
        TabularREPO,
        UCBVITS,
        LabelUCBVI,
        LabelTS,
        PRLSVI,
        LSVIUCB,
        UCBVI,
        RLSVI,
        PSRL,
        Greedy,
        Uniform,
    )
}


def make_algorithm(name: str, /, **parameters: Any) -> Any:
    """The settings of a named algorithm. `abfsim list` shows the names and their parameters.

    The name may carry parameters as on the command line: "repo:eta_policy=10".
    """
    name, written = parse_spec(str(name))
    algorithm = ALGORITHMS[checks.choice("algorithm", name, ALGORITHMS)]
    names = [field.name for field in dataclasses.fields(algorithm)]
    if "hold" in written | parameters and "hold" not in names:
        raise NotApplicableError(
            f"{name} cannot hold its plans: it fits every episode's own answer, and a block has "
            "only sums"
        )
    for key in written | parameters:
        checks.choice(f"parameter of {name}", key, names)
    return algorithm(**written | parameters)


def as_algorithm(algorithm: Algorithm | str) -> Algorithm:
    if isinstance(algorithm, str):
        return make_algorithm(algorithm)
    if not isinstance(algorithm, Algorithm):
        raise InputError(
            f"algorithm must be a name or settings such as abfsim.RELSVI(), not {algorithm!r}. "
            "Wrap a learner of your own in abfsim.PythonLearner or abfsim.CompiledLearner"
        )
    return algorithm

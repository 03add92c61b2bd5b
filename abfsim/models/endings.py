"""The ways in which a table's arrays say that an episode ends."""

from typing import Any, NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags, Floats
from abfsim_kernels.exchange.episode import ENDED

from .. import checks
from ..errors import InputError
from .model import Names
from .outcomes import Outcomes

_ROUNDING = 1e-12


class Ends(NamedTuple):
    """As `TabularMDP` was given them."""

    terminal: Any
    can_end: bool
    discount: float
    state_labels: Names | None


class EndingTransitions(np.ndarray):
    """A model's own `transitions`. Their type says that a row which falls short of 1 is no mistake.

    A row of zeros is a sure end, or an action that the state lacks. `offered` tells which.
    """

    offered: Flags | None

    def __array_finalize__(self, source: object) -> None:
        self.offered = getattr(source, "offered", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from them is a plain array or number."""
        return np.asarray(array)[()]


def terminal_states(terminal: Any, states: int, labels: Names | None) -> Flags:
    """Flags [S], from flags, indices or labels."""
    given = np.ravel(terminal)
    if given.dtype.kind in "OU":
        names = [str(label) for label in (range(states) if labels is None else labels)]
        places = [names.index(checks.choice("terminal state", str(name), names)) for name in given]
    elif len(given) == states and np.isin(given, (0, 1)).all():
        return given != 0
    elif given.dtype == bool:
        raise InputError(f"terminal must have a flag for each of {states} states, not {len(given)}")
    else:
        places = [checks.whole_number("a terminal state", x, 0, states - 1) for x in given.tolist()]
    return np.isin(np.arange(states), places)


def with_remainders(outcomes: Outcomes, may_end: Flags, rewards: Floats | float) -> Outcomes:
    """What the marked rows [layers, S, A] lack of 1 becomes an end, which pays their `rewards`."""
    remainders = np.where(may_end, 1 - outcomes.per_row(outcomes.probabilities), 0.0).ravel()
    rows = np.flatnonzero(remainders > _ROUNDING)
    paid = np.broadcast_to(rewards, outcomes.shape).flat[rows]
    return outcomes.appended(rows, np.full(len(rows), ENDED), remainders[rows], paid)

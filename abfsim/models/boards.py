"""The map of a Gymnasium grid world, for drawing."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .gym_wrappers import Table


@dataclass(frozen=True)
class Board:
    """The map of a gridworld from Gymnasium, on which a figure can draw a policy."""

    rows: list[str]  # a letter for each state: S for the start, G a goal, H a hole or cliff, else F
    arrows: str  # where each action leads on the whole

    def fits(self, states: int, actions: int) -> bool:
        is_rectangle = len(set(map(len, self.rows))) == 1
        return is_rectangle and (len("".join(self.rows)), len(self.arrows)) == (states, actions)


def board_of(system: Any, table: Table, actions: Sequence[int]) -> Board | None:
    """Of FrozenLake and CliffWalking."""
    kinds = {kind.__name__ for kind in type(system).__mro__}
    if "FrozenLakeEnv" in kinds:
        cells = system.desc.astype(str)
    elif "CliffWalkingEnv" in kinds:
        cells = np.full(system.shape, "F")
        cells[-1], cells[-1, 0], cells[-1, -1] = "H", "S", "G"
    else:
        return None
    arrows = "".join(_arrow(table, action, cells.shape[1]) for action in actions)
    board = Board(["".join(row) for row in cells], arrows)
    return board if sorted(table) == list(range(cells.size)) else None


def _arrow(table: Table, action: int, width: int) -> str:
    """Read from the table, since a wrapper may have changed the actions."""
    moves = collections.defaultdict[int, float](float)
    for state, by_action in table.items():
        for probability, to, _, _ in by_action.get(action, ()):
            moves[to - state] += probability
    right, down = moves[1] - moves[-1], moves[width] - moves[-width]
    lead, arrow = max((down, "↓"), (-down, "↑"), (right, "→"), (-right, "←"))
    return arrow if lead > 0 else "·"

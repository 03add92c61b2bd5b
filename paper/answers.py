"""What all the questions share: the learners' names and styles, and the form of an answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from abfsim.figures import style
from abfsim.reports.table_forms import Table

COLUMN, PAGE = 3.3, 6.9  # the widths of a paper with two columns, in inches
HELD = {"RE-LSVI, held": "re-lsvi:hold=0.25", "REPO, held": "repo:hold=0.25"}
# A learner has its style in every figure. Those that share a figure differ in colour.
STYLES = {"RE-LSVI, held": 0, "REPO, held": 1, "greedy, held": 7, "RE-LSVI": 5, "REPO": 4}
STYLES |= {"tabular REPO": 3, "tabular REPO, tied": 9, "UCBVI-TS": 2, "PR-LSVI": 6}


@dataclass(frozen=True)
class Budget:
    """Where the runs are stored, and a share of their episodes and seeds for a quick trial."""

    folder: Path
    share: float = 1.0

    def episodes(self, full: float) -> int:
        return max(200, round(full * self.share**3))

    def seeds(self, full: int) -> int:
        return max(2, round(full * self.share))


class Answer(NamedTuple):
    """`method` says what was run. Each of the `findings` is written from the measured numbers."""

    question: str
    method: str
    findings: list[str]
    figure: Figure
    table: Table


def new_figure(panels: int, height: float) -> Any:
    """A figure of one column, or of the whole page if it has several panels."""
    return style.new_figure(panels, panels, COLUMN if panels == 1 else PAGE / panels, height)


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.2f} [{low:.2f}, {high:.2f}]"

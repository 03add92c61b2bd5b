"""The file of a saved agent."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abfsim_kernels.state import export_state, import_state, require

from ..archives import Arrays
from ..learners.settings import values_of
from ..storage.documents import Document, read_document, write_document
from ..storage.format_1 import records as format_1
from ..storage.format_2 import records as format_2
from ..storage.format_3 import records as format_3
from ..storage.migration import upgraded_state
from ..storage.records import upgraded_record
from ..version import __version__
from .driver import Driver


@dataclass(frozen=True)
class Header:
    """What a saved agent's file says beside its arrays."""

    abfsim: str
    algorithm: str
    parameters: dict[str, Any]  # resolved, but for an agent that has seen no state yet
    options: dict[str, Any]
    episodes: int
    squares: float
    is_shifted: bool
    whitens: bool  # whether that is what `scaled_features` means for it
    is_planned: bool
    value: float | None


def save_agent(path: Path, driver: Driver, agent_arrays: Arrays) -> None:
    header = Header(
        __version__,
        driver.algorithm.name,
        driver.blueprint.values if driver.blueprint else values_of(driver.algorithm),
        vars(driver.options) | {"offered": None},
        driver.episodes,
        driver.squares,
        driver.scale.is_shifted,
        driver.whitens,
        driver.is_planned,
        None if math.isnan(driver.value) else driver.value,
    )
    state = export_state(learner=driver.learner) if driver.learner else {}
    arrays = agent_arrays | {"stream": driver.stream}
    write_document(path, "agent", Document(vars(header), arrays, state))


class SavedAgent:
    """An agent's file as read, with its header converted to today's format."""

    def __init__(self, path: Path) -> None:
        header, self.arrays, self._state, self._version = read_document(path, "agent")
        upgrades = format_1.agent, format_2.settings, format_3.agent
        self.header = upgraded_record(Header, header, self._version, upgrades)

    def restore(self, driver: Driver) -> None:
        """Bring a driver, freshly built from the header and arrays, to where the saved one was."""
        header, state, stream = self.header, self._state, self.arrays["stream"]
        if blueprint := driver.blueprint:
            state = upgraded_state(state, self._version, blueprint, header.episodes)
            import_state(state, header.episodes, learner=driver.learner)
        else:
            require(not (state or header.is_planned), "it has a state, and no room for one")
        require(
            (stream.shape, stream.dtype) == ((4,), driver.stream.dtype), "its stream is invalid"
        )
        driver.stream[:] = stream
        driver.episodes, driver.is_planned = header.episodes, header.is_planned
        driver.squares = header.squares
        driver.value = math.nan if header.value is None else header.value

"""Reading a saved agent."""

from pathlib import Path
from typing import Any

from abfsim_kernels.state import require

from .. import checks
from ..agents.agents import FeatureFunction, restored_agent
from ..agents.saving import SavedAgent
from ..algorithms.registry import ALGORITHMS, DECLARED
from ..algorithms.stepwise import StepwiseAlgorithm
from ..errors import note
from ..learners.settings import with_stored_values
from ..storage.records import NamedError, reading


def load_agent(path: checks.AnyPath, features: FeatureFunction | None = None) -> Any:
    """The `Agent` or `FunctionAgent` that `save` wrote. It goes on exactly as that one would have.

    A feature function is code, which is never stored: pass the same one as `features`.
    For the same reason, import the file of a variant first.

    Examples
    --------
    >>> abfsim.RELSVI().agent(abfsim.one_hot_features(3, 2), horizon=2).save("agent.npz")
    >>> abfsim.load_agent("agent.npz").episodes
    0
    """
    with reading(Path(path)):
        saved = SavedAgent(Path(path))
        if "features" in saved.arrays and features is not None:
            raise NamedError(f"{path} holds its own features, so load_agent takes none")
        if "start_features" in saved.arrays and not callable(features):
            raise NamedError(f"{path} was built on a feature function: pass it as features=")
        name, known = saved.header.algorithm, ALGORITHMS | DECLARED
        if name not in known and "source" in saved.header.parameters:
            raise NamedError(f"{path} holds the variant {name}: import the file that declares it")
        algorithm = known[checks.choice("algorithm", name, known)]()
        require(isinstance(algorithm, StepwiseAlgorithm), f"{algorithm} has no agent")
        algorithm = with_stored_values(algorithm, saved.header.parameters)
        agent = restored_agent(saved, algorithm, features)
    if agent.parameters.get("source") != saved.header.parameters.get("source"):
        note(f"the code of {name} has changed since {path} was saved")
    return agent

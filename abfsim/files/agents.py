"""Reading a saved agent."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from .. import archives
from ..agents.agent import Agent
from ..agents.base import AGENT_FORMAT, AgentOptions
from ..agents.function_agent import FeatureFunction, FunctionAgent
from ..algorithms.table import make_algorithm
from ..errors import InputError
from ..snapshots import restore


def load_agent(path: str | PathLike[str], features: FeatureFunction | None = None) -> Any:
    """The `Agent` or `FunctionAgent` that `save` wrote. It goes on exactly as that one would have.

    A feature function is code, which is never stored: pass the same one as `features`.
    """
    path = Path(path)
    arrays = archives.read_arrays(path)
    if "agent" not in arrays:
        raise InputError(f"{path} is not a saved agent")
    saved = archives.from_json(arrays["agent"])
    archives.check_format(path, saved.get("format"), AGENT_FORMAT)
    algorithm = make_algorithm(saved["algorithm"], **saved["settings"])
    options = AgentOptions(**saved["options"] | {"offered": arrays.get("offered")})
    agent: Agent | FunctionAgent
    if "features" in arrays:
        if features is not None:
            raise InputError(f"{path} holds its own features, so load_agent takes none")
        agent = Agent(algorithm, arrays["features"], options, saved["parameters"])
        agent._start = int(arrays["start"])
    else:
        if not callable(features):
            raise InputError(f"{path} was built on a feature function: pass it as features=")
        agent = FunctionAgent(algorithm, features, options)
        agent._parameters, agent._start_features = saved["parameters"], arrays["start_features"]
        if arrays["capacity"]:
            agent._allocate(int(arrays["capacity"]))
    if agent._learner:
        restore(archives.unpack(arrays, "state"), learner=agent._learner)
    agent._stream[:] = arrays["stream"]
    agent._episodes, agent._is_planned = saved["episodes"], saved["is_planned"]
    agent._value = math.nan if saved["value"] is None else saved["value"]
    return agent

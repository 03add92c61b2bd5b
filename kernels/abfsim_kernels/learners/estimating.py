"""What the learners have in common that plan on estimates of θ and ψ."""

from collections.abc import Callable

from ..arrays import Flags
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..exchange.learner import Learner


class EstimatingLearner(Learner):
    """A learner with the two estimators. Only such a one can hold its plans, or be examined."""

    rewards: Rewards
    dynamics: Dynamics
    began_epoch: Flags  # [1]: whether the last plan drew fresh noise
    improve: Callable[..., None]  # is told for how many episodes the last plan was played

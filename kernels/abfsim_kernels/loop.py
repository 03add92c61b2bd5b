"""The one loop."""

from typing import Protocol

from .arrays import Floats
from .exchange.learner import Learner
from .jit.compiling import entry_point
from .world.feedback import Feedback
from .world.world import World


class Scorer(Protocol):
    """What the loop asks of a `Tally` or a `HeldTally`."""

    def score(self, world: World, feedback: Feedback, learner: Learner, keeps_policy: bool) -> bool:
        """Count the regret of the turn just planned. Returns whether its policy is written."""

    def record(self, world: World, learner: Learner, row: Floats) -> bool:
        """Write the regret so far into a row of the curve. Returns whether to pause."""


@entry_point
def simulate(
    world: World,
    feedback: Feedback,
    learner: Learner,
    tally: Scorer,
    curve: Floats,
    keeps_policy: bool,
) -> int:
    """Take a turn for each row of `curve`, which the tally fills in. Returns the turns taken.

    A turn is an episode or, where plans are held, a batch of them. With `keeps_policy` the
    learner's whole policy is written even in episodes not evaluated.

    A held learner asks after each block whether to plan again. `look_ahead` may draw several
    blocks at once, and then says for how many episodes the answer would have been no.
    """
    for turn in range(len(curve)):
        learner.plan(world.start[0])
        is_written = tally.score(world, feedback, learner, keeps_policy)
        learner.extend_block(feedback.look_ahead(world, learner))
        if tally.record(world, learner, curve[turn]):
            return turn + 1
        feedback.play(world, learner, is_written)
        if feedback.has_arrived():
            learner.observe(feedback.observation)
        world.end_turn(feedback.episodes())
    return len(curve)

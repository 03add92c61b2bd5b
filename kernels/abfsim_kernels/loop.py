"""The one loop, which every run goes through: plan, count the regret, play, observe."""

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
    """Take a turn for each row of `curve`, and return the number of turns taken.

    A turn is one episode. Where plans are held, it is a batch or a flow of episodes.

    A held learner asks after each block whether to plan again. `look_ahead` may draw several blocks
    at once, and then says for how many episodes the answer would have been no.

    Parameters
    ----------
    world : the true model, which the learner is never handed
    feedback : plays the learner's policy, and decides what the learner is shown
    learner : plans and observes
    tally : adds up the exact regret, and writes it into `curve`
    curve : array [turns, 2], or [turns, 4] for a `HeldTally`
    keeps_policy : whether to write the learner's whole policy even in episodes not evaluated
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

"""Dividing a number of episodes among outcomes, exactly, at a cost that does not grow with it."""

import math

from ..arrays import Bits, integers, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from .streams import uniform

_SMALLEST_MEAN_FOR_REJECTION = 10.0
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Multinomial(Part):
    """Divides trials among outcomes by one binomial draw for each.

    Write the outcomes' `masses`, call `divide`, and read their `counts`.
    """

    def __init__(self, outcomes: int) -> None:
        self.masses, self.counts = zeros(outcomes), integers(outcomes)
        self.later = zeros(outcomes)  # scratch: the mass of the outcomes after each

    def divide(self, stream: Bits, trials: int, outcomes: int) -> None:
        """Divide the trials among the first so many outcomes, whose masses need not sum to 1."""
        later = 0.0  # summed, since subtracting from 1 would lose the smallest masses
        for outcome in range(outcomes - 1, -1, -1):
            self.later[outcome] = later
            later += self.masses[outcome]
        for outcome in range(outcomes):
            count = binomial(stream, trials, self.masses[outcome], self.later[outcome])
            self.counts[outcome] = count
            trials -= count


class Subset(Part):
    """Draws how many items of each group a uniformly random subset has.

    Write the groups' `sizes`, call `choose`, and read their `counts`.
    """

    def __init__(self, groups: int) -> None:
        self.sizes, self.counts = integers(groups), integers(groups)

    def choose(self, stream: Bits, wanted: int, groups: int) -> None:
        """Choose `wanted` items from the first so many groups.

        Coins mark about as many items as wanted, and miss by about the root of that number. Further
        coins mend the miss, until none is left. Each round treats all items alike, so the subset is
        uniform and the counts are hypergeometric.
        """
        marked = everyone = 0
        for group in range(groups):
            self.counts[group], everyone = 0, everyone + self.sizes[group]
        while marked != wanted:
            miss, adds = abs(wanted - marked), marked < wanted
            others = (everyone - marked if adds else marked) - miss
            for group in range(groups):
                pool = self.sizes[group] - self.counts[group] if adds else self.counts[group]
                change = binomial(stream, pool, float(miss), float(others)) * (1 if adds else -1)
                self.counts[group] += change
                marked += change


@kernel
def binomial(stream: Bits, trials: int, success: float, failure: float) -> int:
    """The successes, at odds of `success` to `failure`. Two masses keep a chance near 1 exact."""
    if trials == 0 or success <= 0.0:
        return 0
    if failure <= 0.0:
        return trials
    chance = min(success, failure) / (success + failure)
    if trials * chance < _SMALLEST_MEAN_FOR_REJECTION:
        rarer = _by_inversion(stream, trials, chance)
    else:
        rarer = _by_rejection(stream, trials, chance)
    return rarer if success <= failure else trials - rarer


@kernel
def _by_inversion(stream: Bits, trials: int, chance: float) -> int:
    """A binomial draw of small mean, by walking up its distribution function."""
    while True:  # rounding can leave a sliver beyond the last count
        point = uniform(stream)
        if point < 1.0 - trials * chance:  # which the chance of none exceeds
            return 0
        odds, mass, count = chance / (1.0 - chance), math.exp(trials * math.log1p(-chance)), 0
        while mass > 0.0:
            if point < mass:
                return count
            point -= mass
            mass *= odds * (trials - count) / (count + 1)
            count += 1


@kernel
def _by_rejection(stream: Bits, trials: int, chance: float) -> int:
    """Hörmann's transformed rejection (BTRS, 1993), on the distance from the mode."""
    mean, odds = trials * chance, chance / (1.0 - chance)
    deviation, mode = math.sqrt(mean * (1.0 - chance)), int((trials + 1) * chance)
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    surely_accepted = 0.92 - 4.2 / b
    while True:
        u, v = uniform(stream) - 0.5, uniform(stream)
        margin = 0.5 - abs(u)
        distance = (2.0 * a / margin + b) * u + (mean - mode + 0.5)
        if not -mode <= distance < trials - mode + 1:
            continue
        count = mode + math.floor(distance)
        if margin >= 0.07 and v <= surely_accepted:
            return count
        height = math.log(v * (2.83 + 5.1 / b) * deviation / (a / (margin * margin) + b))
        # The normal law settles nearly all, within the bound of Kachitvichyanukul and Schmeiser.
        k, variance = float(abs(count - mode)), deviation * deviation
        bound = k / variance * ((k * (k / 3 + 0.625) + 1 / 6) / variance + 0.5)
        excess = height + k * k / (2 * variance)
        if not (20 < k < variance / 2 - 1 and abs(excess) > bound):
            excess = height - log_mass_ratio(trials, odds, count, mode)
        if excess <= 0.0:
            return count


@kernel
def log_mass_ratio(trials: int, odds: float, count: int, mode: int) -> float:
    """log Pr(count) / Pr(mode). At 10¹⁵ trials a difference of log-factorials has no digit left."""
    step, failures = count - mode, trials - count
    ratio = step * math.log(odds * (failures + 1) / (count + 1))
    ratio -= (mode + 0.5) * math.log1p(step / (mode + 1))
    ratio -= (trials - mode + 0.5) * math.log1p(-step / (trials - mode + 1))
    ratio += _stirling_error(mode) + _stirling_error(trials - mode)
    return ratio - _stirling_error(count) - _stirling_error(failures)


@kernel
def _stirling_error(count: int) -> float:
    """log count!, less Stirling's formula at count + 1."""
    x = count + 1.0
    if count < 24:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - _HALF_LOG_TWO_PI
    y = 1.0 / (x * x)
    return (1 / 12 - (1 / 360 - (1 / 1260 - y / 1680) * y) * y) / x

"""A pack of binomial draws at once, by the same method as `counts.binomial`."""

from ..arrays import Bits, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from .counts import SMALLEST_MEAN_FOR_REJECTION, binomial, log_mass_ratio
from .elementary import log
from .lanes import (
    Lanes,
    as_floats,
    as_integers,
    full_pack,
    greater_bits,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    where_greater,
)
from .layout import PACK
from .memory import load, store
from .streams import RandomWords, as_uniforms, next_words

_BEYOND_ANY_COUNT = 4e15


class Binomials(Part):
    """Write the `trials` and the odds of `success` to `failure`, call `draw`, and read `counts`."""

    def __init__(self, words: RandomWords) -> None:
        self.words = words
        self.trials, self.success, self.failure, self.counts = (zeros(PACK) for _ in range(4))
        self.scratch = zeros(5, PACK)

    def draw(self, stream: Bits) -> None:
        trials, success = load(self.trials, (0,)), load(self.success, (0,))
        failure = load(self.failure, (0,))
        chance = minimum(success, failure) / maximum(success + failure, 1e-300)
        is_due = where_greater(trials * chance, SMALLEST_MEAN_FOR_REJECTION, 1.0, 0.0)
        rarer = full_pack(0.0)
        if greater_bits(is_due, 0.0):  # the other lanes get a harmless case
            harmless = (
                where_greater(is_due, 0.0, trials, 1e3),
                where_greater(is_due, 0.0, chance, 0.5),
            )
            rarer = self._by_rejection(harmless[0], harmless[1], is_due)
        store(self.counts, (0,), where_greater(success, failure, trials - rarer, rarer))
        others = greater_bits(trials * chance * (1.0 - is_due), 0.0)
        while others:
            lane, others = lowest_bit(others), others & others - 1
            odds = self.success[lane], self.failure[lane]
            self.counts[lane] = binomial(stream, int(self.trials[lane]), odds[0], odds[1])

    def _by_rejection(self, trials: Lanes, chance: Lanes, is_due: Lanes) -> Lanes:
        mean, mode = trials * chance, _floor((trials + 1.0) * chance)
        variance = mean * (1.0 - chance)
        deviation, inverse = sqrt(variance), 1.0 / variance
        b = 1.15 + 2.53 * deviation
        a, top = -0.0873 + 0.0248 * b + 0.01 * chance, (2.83 + 5.1 / b) * deviation
        surely_accepted, drawn, state = 0.92 - 4.2 / b, full_pack(0.0), self.words.take_state()
        while greater_bits(is_due, 0.0):
            first, state = next_words(state)
            second, state = next_words(state)
            u, v = as_uniforms(first) - 0.5, 1.0 - as_uniforms(second)
            margin = maximum(0.5 - _absolute(u), 1e-17)
            slope = a / margin
            step = _floor((2.0 * slope + b) * u + (mean - mode + 0.5))
            count, k = mode + step, _absolute(step)
            is_tried = where_greater(0.0, minimum(count, trials - count), 0.0, is_due)
            is_sure = where_greater(margin, 0.07, where_greater(v, surely_accepted, 0.0, 1.0), 0.0)
            height = log(v * top / (slope / margin + b))
            bound = k * inverse * ((k * (k * (1 / 3) + 0.625) + 1 / 6) * inverse + 0.5)
            excess = height + 0.5 * k * k * inverse
            is_close = where_greater(minimum(k - 20.0, 0.5 * variance - 1.0 - k), 0.0, 0.0, 1.0)
            is_close = where_greater(_absolute(excess), bound, is_close, 1.0)
            undecided = greater_bits(is_close * is_tried * (1.0 - is_sure), 0.0)
            if undecided > 0:
                excess = self._exact_excess(undecided, excess, height, (trials, chance, count))
            is_accepted = is_tried * where_greater(excess, 0.0, is_sure, 1.0)
            drawn, is_due = where_greater(is_accepted, 0.0, count, drawn), is_due - is_accepted
        self.words.keep_state(state)
        return drawn

    def _exact_excess(
        self, lanes: int, excess: Lanes, height: Lanes, case: tuple[Lanes, Lanes, Lanes]
    ) -> Lanes:
        scratch = self.scratch
        for row in range(3):
            store(scratch, (row, 0), case[row])
        store(scratch, (3, 0), height)
        store(scratch, (4, 0), excess)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & lanes - 1
            trials, chance, count = int(scratch[0, lane]), scratch[1, lane], int(scratch[2, lane])
            odds, mode = chance / (1.0 - chance), int((trials + 1) * chance)
            scratch[4, lane] = scratch[3, lane] - log_mass_ratio(trials, odds, count, mode)
        return load(scratch, (4, 0))


@kernel
def _absolute(x: Lanes) -> Lanes:
    return maximum(x, 0.0 - x)


@kernel
def _floor(x: Lanes) -> Lanes:
    x = minimum(maximum(x, -_BEYOND_ANY_COUNT), _BEYOND_ANY_COUNT)
    whole = as_floats(as_integers(x))
    return where_greater(whole, x, whole - 1.0, whole)

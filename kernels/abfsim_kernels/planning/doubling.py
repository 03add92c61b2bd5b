"""The epochs of a held REPO, which end when a covariance has doubled in some direction."""

from ..arrays import Floats, Ints, zeros
from ..estimators.adaptive import AdaptiveRegression
from ..estimators.covariance import Covariance
from ..estimators.growth import LargestEigenvalue, has_grown
from ..estimators.protocols import Dynamics
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.layout import padded
from ..simd.matrices import (
    LEFT_LOWER,
    LEFT_UPPER,
    OUT_UPPER,
    RIGHT_UPPER,
    TRANSPOSED,
    clear,
    matrices,
    multiply,
    set_identity,
    solve,
)
from ..state import Listing, Stored
from .schedules import DeterminantDoubling, Epoch, Epochs

# An epoch also ends when it has lasted this share of the episodes before it. Otherwise each draw
# that misses a neglected action would double the time, and the wait for a hit have no finite mean.
_LONGEST_SHARE = 0.25


class DoublingEpochs(Epochs):
    """Ends an epoch when Λ or some Λ_h has doubled in a direction, or when it has grown too old.

    No direction doubles before the determinant has, so that cheaper `rule` is asked first. The
    marks `rewards` and `transitions` each remember a covariance as it was when the epoch began. A
    checkpoint counts them as shortcuts: without them, the determinant ends the epoch that is under
    way.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        rule: DeterminantDoubling,
        rewards: "Mark",
        transitions: "Mark",
    ) -> None:
        super().__init__(dynamics, rule)
        self.rewards, self.transitions = rewards, transitions

    def is_over(self, epoch: Epoch) -> bool:
        if epoch.age >= max(_LONGEST_SHARE * epoch.start, self.rule.pace.wait(epoch.start)):
            return True
        if not self.rule.is_over(epoch):
            return False
        return self.transitions.has_doubled() or self.rewards.has_doubled()

    def mark_start(self) -> None:
        self.rewards.mark()
        self.transitions.mark()

    def shortcuts(self) -> Listing:
        yield "rewards", self.rewards
        yield "transitions", self.transitions


class CountMark(Part):
    """Tells whether a diagonal covariance, `counts` + `ridge`, has doubled since its `mark`."""

    def __init__(self, counts: Floats, ridge: float) -> None:
        self.counts, self.ridge, self.marked = counts.reshape(-1), ridge, zeros(counts.size)

    def mark(self) -> None:
        copy_array(self.counts, self.marked)

    def has_doubled(self) -> bool:
        for place, marked in enumerate(self.marked):
            if has_grown((self.counts[place] - marked) / (marked + self.ridge), 1.0):
                return True
        return False

    def stored(self) -> Listing:
        yield "marked", Stored(self.marked, least=0)


class FitMark(Part):
    """Tells whether an adaptive regression's Λ has doubled since its last fit.

    Such a regression is fitted when an epoch begins and remembers that fit, so nothing is marked
    here.
    """

    def __init__(self, regression: AdaptiveRegression) -> None:
        self.regression = regression

    def mark(self) -> None:
        pass

    def has_doubled(self) -> bool:
        return self.regression.has_grown(1.0)


class RootMark(Part):
    """Tells whether a `Covariance` has doubled in some direction since its `mark`.

    Let R be its root now and Q its root at the mark. Then Y = Q⁻¹R has I − YᵀY = Rᵀ ΔΛ R. That is
    the share of Λ that is new, and so a direction has doubled where it reaches a half. `active`
    [groups] counts the coordinates in use.
    """

    def __init__(self, covariance: Covariance, active: Ints) -> None:
        size = covariance.size
        self.covariance, self.active = covariance, active
        self.marked = Covariance(covariance.sizes.tolist(), covariance.prior_root**-2)
        self.root, self.inverse, self.quotient = (matrices(size, size) for _ in range(3))  # scratch
        self.eigenvalue = LargestEigenvalue(self.inverse)

    def mark(self) -> None:
        self.marked.copy_from(self.covariance)

    def has_doubled(self) -> bool:
        for group in range(self.covariance.groups):
            size = padded(self.active[group])
            self._write_new_share(group, size)
            if has_grown(self.eigenvalue.compare(self.root, size, 0.5), 0.5):
                return True
        return False

    def _write_new_share(self, group: int, size: int) -> None:
        """Leave the upper triangle of I − YᵀY in `root`."""
        root, inverse, quotient = self.root, self.inverse, self.quotient
        cube = (range(size), range(size), size)
        padding = range(self.covariance.sizes[group], size)  # which has no variance
        self.marked.write_root(group, range(size), root)
        for i in padding:
            root[i, i] = 1.0
        set_identity(inverse, size, 1.0)
        solve(root, size, inverse)
        self.covariance.write_root(group, range(size), root)
        clear(quotient, size, size)
        form = TRANSPOSED + OUT_UPPER + LEFT_UPPER + RIGHT_UPPER
        multiply(quotient, 1.0, inverse, root, cube, form)
        set_identity(root, size, 1.0)
        for i in padding:
            root[i, i] = 0.0
        multiply(root, -1.0, quotient, quotient, cube, TRANSPOSED + OUT_UPPER + LEFT_LOWER)

    def stored(self) -> Listing:
        yield "marked", self.marked


Mark = CountMark | FitMark | RootMark

"""REPO whose epochs follow the number of episodes, and not the determinants."""

from abfsim import parts


class GeometricEpochs(parts.EpochRule):
    """An epoch lasts for a share of the episodes before it, and for at least `shortest`."""

    def __init__(self, share, shortest):
        self.share, self.shortest = share, shortest

    def is_over(self, epoch):
        return epoch.age >= max(self.shortest, self.share * epoch.start)


@parts.algorithm("geometric-epochs")
class GeometricREPO(parts.VariantOfREPO):
    share: float = parts.parameter(0.02, least=0, search=(0.002, 1))
    shortest: int = parts.parameter(2, least=1, search=(1, 50))

    def new_epoch_rule(self, problem):
        return GeometricEpochs(self.share, self.shortest)

"""The poster's claims, as measurements."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.state import export_part

from ..algorithms.relsvi import RELSVI
from ..algorithms.repo import REPO
from ..models.environments import make_env
from ..results.result import Result
from ..running.api import execute
from ..running.experiment import Experiment, setup_of
from ..running.scheduler import Execution
from ..running.simulation import Simulation

ENSEMBLE_SIZES = (1, 2, 4, 8, 16, 27)
_OPTIMISM_EPISODES = 10_000

# Each claim sets an alternative against the poster's choice.
_RELSVI, _REPO = RELSVI(preset="practical"), REPO(preset="practical")
COMPARISONS = {
    "RE-LSVI: an ensemble against one member": (_RELSVI, replace(_RELSVI, ensemble_size=1)),
    "REPO: an ensemble against one member": (_REPO, replace(_REPO, ensemble_size=1)),
    "RE-LSVI: loose against tight clipping": (_RELSVI, replace(_RELSVI, clip="tight")),
    "REPO: Hedge against argmax": (_REPO, replace(_REPO, selector="argmax")),
}


@dataclass(frozen=True)
class Claims:
    """What the command `claims` has measured."""

    optimism: dict[str, Floats]  # a share for each of ENSEMBLE_SIZES
    comparisons: dict[str, list[tuple[Result, Result]]]  # the poster's choice, and the alternative


def directional_optimism(members: int, episodes: int, seed: int = 0) -> Floats:
    """For each m, how often the best of m of a running learner's ζ has ζᵀρ ≥ β‖ρ‖ in Λ⁻¹."""
    env = make_env("random-linear")
    setup = setup_of(Experiment(env, RELSVI(ensemble_size=members), episodes))
    simulation = Simulation(setup, seed, np.array([episodes]))
    rewards, ensemble = simulation.learner.rewards, simulation.learner.ensemble
    features: Any = setup.encoding.features
    direction = np.tile(np.mean(features, axis=(0, 1)), env.horizon)
    hits = np.zeros(members)
    for _ in range(episodes):
        norm = np.linalg.norm(direction[rewards.order] @ export_part(rewards.covariance)["root"][0])
        simulation.play(1, keeps_policy=False)
        gains = export_part(ensemble)["noise"].reshape(members, -1) @ direction
        hits += np.maximum.accumulate(gains) >= simulation.learner.betas.reward[0] * norm
    return hits / episodes


def measure_claims(episodes: int, seeds: Any, out: Any, execution: Execution) -> Claims:
    envs = [make_env("random-linear"), make_env("riverswim", horizon=12), make_env("deepsea")]
    algorithms = dict.fromkeys(algorithm for pair in COMPARISONS.values() for algorithm in pair)
    compared = {(env, a): Experiment(env, a, episodes, seeds) for env in envs for a in algorithms}
    watched = {
        (name, members): Experiment(
            envs[0],
            RELSVI(ensemble_size=members, beta_p=beta_p),
            _OPTIMISM_EPISODES,
            seeds,
            diagnostics=True,
            record=[],
            label=f"{name}, m={members}",
        )
        for name, beta_p in (("V̂ ≥ V*, noise alone", 0.0), ("V̂ ≥ V*, with the bonus", None))
        for members in ENSEMBLE_SIZES
    }
    experiments: dict[Any, Experiment] = {**compared, **watched}  # type: ignore[dict-item]
    ran = execute(list(experiments.values()), out, execution, title="The poster's claims")
    results = dict(zip(experiments, ran, strict=True))
    shares = directional_optimism(max(ENSEMBLE_SIZES), _OPTIMISM_EPISODES)
    optimism = {"ζᵀρ ≥ β‖ρ‖ for a fixed ρ": shares[np.array(ENSEMBLE_SIZES) - 1]}
    for name in dict.fromkeys(name for name, _ in watched):
        curves = (results[name, m].diagnostics["optimistic_chosen"] for m in ENSEMBLE_SIZES)
        optimism[name] = np.array([curve[:, -1].mean() for curve in curves])
    comparisons = {
        claim: [(results[env, poster], results[env, other]) for env in envs]
        for claim, (poster, other) in COMPARISONS.items()
    }
    return Claims(optimism, comparisons)

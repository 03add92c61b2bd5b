"""Plants faults in copies of the kernels, and checks that each fails a test: `make faults`."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent

# The file, its right text, the wrong text, and the tests that should notice.
FAULTS = {
    "a sign in the regression": (
        "estimators/rewards.py",
        "residual -= row",
        "residual += row",
        "test_relsvi.py",
    ),
    "a dropped bonus": (
        "planning/bonuses.py",
        "self.beta_p[step] * widths",
        "0.0 * widths",
        "test_relsvi.py",
    ),
    "block-diagonal noise": (
        "estimators/covariance.py",
        "min(stop, max(active, i + height(tile)))",
        "min(stop, max(i + 4 - i % 4, i + height(tile)))",
        "test_relsvi.py -k full_covariance",
    ),
    "an update that forgets the earlier strips": (
        "estimators/sparse_update.py",
        "multiply(change, -1.0,",
        "multiply(change, 0.0,",
        "test_large_tables.py -k few_columns",
    ),
    "a change that is added twice": (
        "estimators/large_adaptive.py",
        "fitted[i, j] = gram[i, j]",
        "fitted[i, i] = gram[i, i]",
        "test_large_tables.py -k rounding",
    ),
    "a resumed fit without its old sums": (
        "estimators/large_adaptive.py",
        "np.copyto(fitted, gram, where=~self._changes())",
        "pass",
        "test_long_runs.py -k any_batch",
    ),
    "a skipped reset": (
        "planning/softmax.py",
        "fill_array(self.summed.array, 0.0)",
        "pass",
        "test_repo.py",
    ),
    "a warm start from the warm-up": (
        "learners/warm_up.py",
        "fill_array(explorer.weights.array, 0.0)",
        "pass",
        "test_repo.py -k warm",
    ),
    "REPO's clip ignored": (
        "planning/softmax.py",
        "self.clip.limits(at.step)",
        "-math.inf, math.inf",
        "test_repo.py -k clip",
    ),
    "new data left with a state that was replaced": (
        "held/dynamics.py",
        "fill_array(self.arrivals[group, slot], 0.0)",
        "pass",
        "test_placing.py",
    ),
    "an off-by-one in the step": (
        "estimators/state_store.py",
        "self.group(step - 1)",
        "self.group(step)",
        "test_relsvi.py",
    ),
    "the worst member played": (
        "planning/selectors.py",
        "values[member] > values[best]",
        "values[member] < values[best]",
        "test_relsvi.py",
    ),
    "a forgotten ending": (
        "learners/ensemble_learner.py",
        "(horizon - 1 - step) * self.ended_reward",
        "0.0",
        "test_relsvi.py -k ending",
    ),
    "Hedge without its step size": (
        "planning/selectors.py",
        "self.eta * (summed_values[member] - top)",
        "summed_values[member] - top",
        "test_repo.py",
    ),
    "evaluation with the wrong step's rewards": (
        "world/models.py",
        "dot(self.theta[step], mean_features)",
        "dot(self.theta[0], mean_features)",
        "test_relsvi.py",
    ),
    "a block's episodes that share their coins": (
        "world/blocks.py",
        "binomial(world.stream, count, reward, 1.0 - reward)",
        "count * binomial(world.stream, 1, reward, 1.0 - reward)",
        "test_blocks.py -k enumerated",
    ),
    "a block's noise that ignores the steps": (
        "world/blocks.py",
        "float(count) * len(steps)",
        "float(count)",
        "test_blocks.py -k enumerated",
    ),
    "steps that share their coins, which only covariances show": (
        "world/blocks.py",
        "for step in steps:\n            for first",
        "for step in steps:\n            state = self.draws.take_state()\n            for first",
        "test_blocks.py -k enumerated",
    ),
    "one random word for both stages of a draw": (
        "world/rollouts.py",
        "store(draws.words, (first,), bits)",
        "if rows.ctypes.data == self.pairs.ctypes.data: store(draws.words, (first,), bits)",
        "test_blocks.py -k enumerated",
    ),
    "a binomial that accepts too much": (
        "simd/counts.py",
        "0.92 - 4.2 / b",
        "0.99",
        "test_blocks.py -k binomial_has",
    ),
    "features of the wrong step": (
        "held/node_sums.py",
        "pairs[at + unsigned(3)]",
        "pairs[at + unsigned(2)]",
        "test_held.py -k sorting",
    ),
    "features summed at the wrong node": (
        "held/node_sums.py",
        "word_of(source.order[position])",
        "word_of(position)",
        "test_held.py -k sorting",
    ),
    "episodes counted at the wrong step's node": (
        "held/node_sums.py",
        "earlier_nodes[at + place]",
        "earlier_nodes[at + place % unsigned(3)]",
        "test_held.py -k counting",
    ),
    "growth judged by the power method alone": (
        "estimators/growth.py",
        "return estimate if factorise(self.scratch, size, 0.0) > 0.0 else threshold",
        "return estimate",
        "test_growth.py",
    ),
    "an epoch that ends at a growth of a half": (
        "planning/doubling.py",
        "self.eigenvalue.compare(self.root, size, 0.5), 0.5)",
        "self.eigenvalue.compare(self.root, size, 1 / 3), 1 / 3)",
        "test_growth.py",
    ),
    "a radius that is too small": (
        "skipping/rivals.py",
        "self._shell(distance)",
        "self._shell(0.9 * distance)",
        "test_skipping.py -k just_past",
    ),
    "a test of rivals that ignores its rounding": (
        "skipping/rivals.py",
        "_UNIT**2 - error",
        "_UNIT**2",
        "test_skipping.py -k just_past",
    ),
    "a bonus that may fall below its floor": (
        "skipping/leaders.py",
        "not greater_bits(shortfall, 0.0)",
        "True",
        "test_skipping.py -k falls",
    ),
    "candidates for half the radius": (
        "skipping/candidates.py",
        "radius * spreads",
        "0.5 * radius * spreads",
        "test_skipping.py -k dropped",
    ),
    "normals of one sign": (
        "simd/streams.py",
        "x ^ (bits << 63)",
        "x",
        "test_kernels.py -k normals",
    ),
    "a listed state whose policy is not written again": (
        "skipping/softmax_sweep.py",
        "done = pack_start(state) + PACK",
        "done = pack_start(state) + 2 * PACK",
        "test_skipping.py -k as_with_the_full_sweep",
    ),
    "a policy that counts as settled before a full pass": (
        "skipping/softmax_sweep.py",
        "was_settled and self.is_settled[step]",
        "self.is_settled[step]",
        "test_skipping.py -k resumed_policy",
    ),
    "a contraction that forgets the epoch's age": (
        "variants/contraction.py",
        "self.features.age[0] += episodes",
        "self.features.age[0] = episodes",
        "test_variants.py -k contracted",
    ),
    "a variant's noise that does not grow": (
        "variants/perturbation.py",
        "_scale_noise(zeta, _reward_factor(zeta._betas))",
        "_scale_noise(zeta, 1.0)",
        "test_variants.py -k built_in_choices",
    ),
    "a held deviation without the scatter of equal trajectories": (
        "held/rewards.py",
        "self.squares[0] += batch.scatter[segment, column]",
        "self.squares[0] += 0.0",
        "test_betas.py",
    ),
    "a span that is measured on skipped values": (
        "skipping/greedy_sweep.py",
        "if self.fold.is_on[step] and not is_measuring:",
        "if self.fold.is_on[step]:",
        "test_skipping.py -k wide_default",
    ),
    "a flow's noise without the variance so far": (
        "world/flow_rewards.py",
        "self._fluctuation(count * variance_so_far)",
        "self._fluctuation(0.0)",
        "test_flows.py -k moments",
    ),
    "a flow's noise that does not leave a node as it came": (
        "world/flow_rewards.py",
        "before - stays - turns, after - turned",
        "before - stays, after - turned",
        "test_flows.py -k moments",
    ),
    "rewards of one arrival without their spread": (
        "world/flow_graph.py",
        "variance + (1.0 - share) * distance * distance",
        "variance",
        "test_flows.py -k moments",
    ),
    "a half that is not random": (
        "world/flow_counts.py",
        "subset.counts[place])",
        "flow.counts[first + place] / 2)",
        "test_flows.py -k rare_state",
    ),
    "arrivals through the rows of ψ without their scatter": (
        "held/flow_transitions.py",
        "multiply(self.drawn, scale,",
        "multiply(self.drawn, 0.0,",
        "test_flows.py -k moments",
    ),
    "a flow's Gram matrix that keeps its rounding": (
        "held/flow_grams.py",
        "_DIAGONAL = 0.01",
        "_DIAGONAL = 1e6",
        "test_flows.py -k quadrillion",
    ),
    "a leap that never goes back": (
        "world/flowing_blocks.py",
        "while length > learner.first_block():",
        "while length < learner.first_block():",
        "test_flows.py -k boundary",
    ),
    "a held plan that keeps the last phase's gap": (
        "tally.py",
        "if is_new or world.phase_start[0] > self.plan_start[0]:",
        "if is_new:",
        "test_changing.py -k means_over_the_starts",
    ),
    "hindsight that mixes up the starts": (
        "world/hindsight.py",
        "self.counts[self.row_of[start]]",
        "self.counts[0]",
        "test_changing.py -k both_regrets",
    ),
    "sums whose rounding adds up": (
        "simd/elementary.py",
        "corrected = term - rounding",
        "corrected = term",
        "test_changing.py -k keeps_its_digits",
    ),
    "a late total with the newest occupancy": (
        "learners/u_functions.py",
        "self.observed[0] % len",
        "(self.planned[0] - 1) % len",
        "test_u_po.py -k twin",
    ),
}


def is_caught(name):
    file, right, wrong, tests = FAULTS[name]
    with tempfile.TemporaryDirectory() as folder:
        source = (
            shutil.copytree(ROOT / "kernels", Path(folder) / "kernels") / "abfsim_kernels" / file
        )
        text = source.read_text("utf-8")
        if text.count(right) != 1:
            sys.exit(f"{name}: {file} no longer has {right!r} exactly once")
        source.write_text(text.replace(right, wrong), "utf-8")
        variables = os.environ | {
            "PYTHONPATH": str(Path(folder) / "kernels"),
            "NUMBA_CACHE_DIR": folder,
        }
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", *f"tests/{tests}".split()]
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    # A fault that does not compile would prove nothing. One that makes a NaN fails by a warning.
    is_wrong = "assert" in done.stdout.lower() or "invalid value" in done.stdout
    caught = done.returncode == 1 and is_wrong and "numba" not in done.stdout
    print(f"{'caught' if caught else 'MISSED'}: {name}", flush=True)
    return caught


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(is_caught, FAULTS))))

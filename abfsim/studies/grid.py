"""From a study's settings, in which lists are grids, to its environments and algorithms."""

import itertools
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abfsim_kernels.arrays import Floats

from .. import checks
from ..algorithms.registry import make_algorithm
from ..errors import InputError
from ..files.models import SUFFIXES, load_env
from ..files.text import read_text
from ..learners.settings import Algorithm
from ..models.environments import make_env
from ..models.features import perturbed
from ..models.mdp import MDP
from ..specs import parse_settings, parse_spec, spec_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MOST_EXPERIMENTS = 100_000
_FILE_SPEC = re.compile(rf"(.*(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class EnvPoint:
    env: MDP
    features: Floats | None
    grid: dict[str, Any]


@dataclass(frozen=True)
class AlgorithmPoint:
    algorithm: Algorithm
    label: str
    grid: dict[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def parse_env_spec(text: str) -> tuple[str, dict[str, Any]]:
    """A name or a file, each with optional settings. A path may itself hold a colon."""
    if is_file := _FILE_SPEC.fullmatch(text):
        return is_file[1], parse_settings(is_file[2] or "", text)
    return parse_spec(text)


def build_env(source: str, settings: Mapping[str, Any], base: Path = Path()) -> MDP:
    if _FILE_SPEC.fullmatch(source) or Path(source).suffix:
        return load_env(base / source, **{"name": spec_text(source, settings), **settings})
    return make_env(source, **settings)


def _points(
    what: str, entries: Any
) -> Iterator[tuple[str, str, Any, dict[str, Any], dict[str, Any]]]:
    """For each point of each entry: its place, name, label, settings and the settings that vary."""
    listed = entries if isinstance(entries, list) else [entries]
    if not listed:
        raise InputError(f"{what} lists nothing")
    for number, entry in enumerate(listed, start=1):
        place = f"{what} {number}"
        table = {"name": entry} if isinstance(entry, str) else entry
        if not (isinstance(table, Mapping) and isinstance(table.get("name"), str | list)):
            raise InputError(f"{place} must be a name, or a table with a name")
        axes = {key: value for key, value in table.items() if isinstance(value, list)}
        if empty := [key for key, values in axes.items() if not values]:
            raise InputError(f"{place}: {empty[0]} is an empty list")
        checks.whole_number(
            f"the size of {place}", math.prod(map(len, axes.values())), 1, MOST_EXPERIMENTS
        )
        for values in itertools.product(*axes.values()):
            varying = dict(zip(axes, values, strict=True))
            settings = dict(table) | varying
            name, label = str(settings.pop("name")), settings.pop("label", None)
            varying.pop("name", None)
            yield place, name, label, settings, varying


def env_points(entries: Any, base: Path, horizon: int | None) -> list[EnvPoint]:
    points = []
    for place, text, label, settings, varying in _points("env", entries):
        try:
            source, written = parse_env_spec(text)
            settings = written | settings
            shift = checks.number("misspecification", settings.pop("misspecification", 0), 0)
            family = label or spec_text(
                source, {k: v for k, v in settings.items() if k not in varying}
            )
            shown = settings | ({"misspecification": shift} if shift else {})
            name = spec_text(str(label), varying) if label else spec_text(source, shown)
            given = {} if horizon is None else {"horizon": horizon}
            env = build_env(source, given | settings | {"name": name}, base)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        grid = {"environment": str(family)} | {
            f"env {key}": value for key, value in varying.items()
        }
        points.append(EnvPoint(env, perturbed(env.features, shift) if shift else None, grid))
    return points


def algorithm_points(entries: Any) -> list[AlgorithmPoint]:
    points = []
    for place, text, label, settings, varying in _points("algo", entries):
        try:
            name, written = parse_spec(text)
            settings = written | settings
            algorithm = make_algorithm(name, **settings)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        family = label or spec_text(name, {k: v for k, v in settings.items() if k not in varying})
        shown = spec_text(str(label), varying) if label else spec_text(name, settings)
        points.append(AlgorithmPoint(algorithm, shown, {"algorithm": str(family), **varying}))
    return points

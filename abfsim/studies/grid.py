"""From a study's settings, in which lists are grids, to its environments and algorithms."""

import hashlib
import itertools
import math
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import checks
from ..algorithms.registry import parse_algorithm, with_parameters
from ..errors import InputError, placed
from ..files.models import SUFFIXES, load_env, read_phases
from ..files.text import read_text
from ..models.environments import ENVIRONMENTS, environment_defaults, make_env
from ..models.features import perturbed
from ..models.mdp import MDP
from ..specs import parse_settings, parse_spec, spec_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Settings = dict[str, Any]

MOST_EXPERIMENTS = 100_000
DISTURBANCES = ("delay", "corrupted")
_FILE_SPEC = re.compile(rf"(.*(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::(.*))?", re.IGNORECASE)


class Point(NamedTuple):
    """What an environment or an algorithm contributes to an experiment."""

    arguments: dict[str, Any]  # of `Experiment`
    grid: dict[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def parse_env_spec(text: str) -> tuple[str, dict[str, Any]]:
    """A name or a file, each with optional settings. A path may itself hold a colon."""
    if text.partition(":")[0] not in ENVIRONMENTS and (is_file := _FILE_SPEC.fullmatch(text)):
        return is_file[1], parse_settings(is_file[2] or "", text)
    return parse_spec(text)


def _is_file(source: str) -> bool:
    return bool(_FILE_SPEC.fullmatch(source) or Path(source).suffix)


def build_env(source: str, settings: Mapping[str, Any], base: Path = Path()) -> MDP:
    if "with_rewards" in settings:
        rest = dict(settings)
        phases, bound = read_phases(rest.pop("with_rewards"), base), rest.pop("return_bound", None)
        env = build_env(source, rest, base)
        return env.with_rewards(*phases, name=rest.get("name"), return_bound=bound)
    if _is_file(source):
        return load_env(base / source, **{"name": spec_text(source, settings), **settings})
    return make_env(source, **settings)


def _points(what: str, entries: object) -> Iterator[tuple[str, str, Any, Settings, Settings]]:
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


def pop_instances(source: str, settings: Settings) -> list[Settings]:
    """Take `instances` out of an environment's settings, and return what sets each one apart."""
    if "instances" not in settings:
        return [{}]
    count = checks.whole_number("instances", settings.pop("instances"), most=MOST_EXPERIMENTS)
    if _is_file(source) or "seed" not in environment_defaults(source):
        raise InputError(f"{source} has no seed, and so only one instance: leave out instances")
    if "seed" in settings:
        raise InputError(f"instances={count} means the seeds 0 to {count - 1}: leave out seed")
    return [{"seed": seed} for seed in range(count)]


def env_points(entries: object, base: Path, horizon: int | None) -> Iterator[Point]:
    given = {} if horizon is None else {"horizon": horizon}
    for place, text, label, settings, varying in _points("env", entries):
        with placed(place):
            source, written = parse_env_spec(text)
            settings = written | settings
            run = {key: settings.pop(key) for key in DISTURBANCES if key in settings}
            grid = {f"env {key}": value for key, value in _shown(varying).items()}
            varying = {key: value for key, value in varying.items() if key not in run}
            shift = checks.number("misspecification", settings.pop("misspecification", 0), 0)
            shown = {"misspecification": shift} if shift else {}
            family, _ = _names(source, label, settings, varying)
            _, whole = _names(source, label, settings | shown, varying)
            grid = {"environment": family} | grid
            for instance in pop_instances(source, settings):
                _, name = _names(source, label, settings | instance | shown, varying | instance)
                env = build_env(source, given | settings | instance | {"name": name}, base)
                features = perturbed(env.features, shift) if shift else None
                arguments = {"features": features, "instance_of": whole if instance else None}
                yield Point({"env": env, **arguments, **run}, grid)


def algorithm_points(entries: object, base: Path) -> Iterator[Point]:
    for place, text, label, settings, varying in _points("algo", entries):
        with placed(place):
            kind, written = parse_algorithm(text, base)
            algorithm = with_parameters(kind, written | settings)
        family, shown = _names(kind.name, label, written | settings, varying)
        yield Point({"algorithm": algorithm, "label": shown}, {"algorithm": family, **varying})


def _names(name: str, label: object, settings: Settings, varying: Settings) -> tuple[str, str]:
    """The name of all the points of an entry, and the name of this point."""
    settings, varying = _shown(settings), _shown(varying)
    if label:
        return str(label), spec_text(str(label), varying)
    fixed = {key: value for key, value in settings.items() if key not in varying}
    return spec_text(name, fixed), spec_text(name, settings)


def _shown(settings: Settings) -> Settings:
    """Listed rewards are too long for a name, so a digest stands for them."""
    if not isinstance(listed := settings.get("with_rewards"), Mapping):
        return settings
    text = repr([np.asarray(values, object).tolist() for values in listed.values()])
    return settings | {"with_rewards": f"#{hashlib.sha256(text.encode()).hexdigest()[:6]}"}

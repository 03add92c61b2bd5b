"""The names that the columns of a model or a log may have."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError

# Other names of a column, without case and underscores. The first that a header has counts.
_ALIASES = {
    "state": ("states", "idstatefrom", "observation", "observations", "obs"),
    "action": ("actions", "idaction", "act", "acts"),
    "nextstate": (
        "nextstates",
        "idstateto",
        "nextobservation",
        "nextobservations",
        "nextobs",
        "newobs",
        "obsnext",
    ),
    "probability": ("probabilities", "prob"),
    "reward": ("rewards", "rew", "rews"),
    "stepreward": ("steprewards",),
    "totalreward": ("totalrewards",),
    "episode": (
        "episodes",
        "episodeid",
        "episodeids",
        "episodeindex",
        "trajectory",
        "trajectoryid",
        "epsid",
    ),
    "step": ("steps", "stepid", "stepindex", "timestep", "timesteps", "t"),
    "terminated": (
        "terminal",
        "terminals",
        "termination",
        "terminations",
        "isterminal",
        "terminateds",
    ),
    "truncated": (
        "timeout",
        "timeouts",
        "truncation",
        "truncations",
        "timelimittruncated",
        "truncateds",
    ),
    "done": ("dones", "isdone"),
    "islast": (),
    "episodestart": ("episodestarts", "isfirst"),
    "initial": (
        "start",
        "isstart",
        "isinitial",
        "initialstate",
        "startstate",
        "initialprobability",
        "startprobability",
    ),
    "discount": ("discountfactor", "gamma"),
}

# Where none of its usual names is there, a flag may have one of these.
_WORDS = {
    "truncated": "truncat(e|ed|ion)s?|timelimit(reached|hit)?|timedout|timeout|cutoff",
    "terminated": "terminat(e|ed|ion)s?",
}
_PREFIXES = "(infos?|timelimit|episode|env|is|was|did|has|hit)*"

STREAMS = re.compile(
    r"(sub|vec|vector)?(env|envs|environment|worker|stream|actor|agent|vector|process|thread)"
    r"(id|ids|index|idx|num|number|no|rank)?"
)
"""Of a column that says which of several parallel environments a row is from."""
SURE_STREAMS = re.compile(r"(sub|vec)?(env|environment|stream|vector)(id|ids|index|idx|num|rank)")


def key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def keys_of(header: Sequence[str]) -> list[str]:
    """Another name for a column counts only where its own is absent."""
    keys = list(map(key_of, header))
    chosen = {
        next((alias for alias in aliases if alias in keys), ""): key
        for key, aliases in _ALIASES.items()
        if key not in keys
    }
    return [chosen.get(key, key) if key else key for key in keys]


def is_known(name: str) -> bool:
    """Whether a model or a log can have a column of this name."""
    return any(key_of(name) in (key, *aliases) for key, aliases in _ALIASES.items())


def flag_meant_by(name: str) -> str | None:
    patterns = {flag: f"{_PREFIXES}({words})(flag)?" for flag, words in _WORDS.items()}
    return next((flag for flag in patterns if re.fullmatch(patterns[flag], key_of(name))), None)


def missing_columns(header: Sequence[str], required: Sequence[str]) -> list[str]:
    keys = keys_of(header)
    return [name for name in required if key_of(name) not in keys]


class Wanted(NamedTuple):
    """The columns that a reader looks for. Of `first_of`, only the first that is there counts."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    first_of: Sequence[str] = ()

    def places(self, header: Sequence[str], where: object) -> dict[str, int]:
        keys = keys_of(header)
        if missing := missing_columns(header, self.required):
            raise InputError(
                f"{where}: the header lacks the column {' and '.join(missing)}. It has "
                f"{', '.join(header)[:200]}"
            )
        first = [name for name in self.first_of if key_of(name) in keys][:1]
        names = [name for name in (*self.required, *self.optional, *first) if key_of(name) in keys]
        for name in names:
            if keys.count(key_of(name)) > 1:
                raise InputError(f"{where}: the header has {name} twice")
        return {name: keys.index(key_of(name)) for name in names}

"""The command offline."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from ..specs import parse_spec
from . import options

_MOST_ROWS_PRINTED = 20


@click.command()
@options.argument("file", "LOG.csv")
@click.option(
    "--algo", default="parted", metavar="SPEC", help="Settings, such as parted:tied=true."
)
@options.number("--horizon", help="H; by default the length of the longest episode.")
@click.option("--reward-range", metavar="LOW,HIGH", help="Of one step's reward.")
@options.path(
    "--features",
    "FILE.npz",
    "With an array named features [S, A, d], in the order of the sorted labels.",
)
@click.option("--encoding", metavar="NAME", help="The log's code page, such as cp1251 or gbk.")
@options.out("Where to write the tables.")
@options.as_json
def offline(
    file: Path,
    algo: str,
    horizon: Any,
    reward_range: Any,
    features: Path | None,
    encoding: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Learn a policy from logged episodes and their totals.

    With --out, write policy.csv, rewards.csv and notes.txt there, in the log's own labels.
    """
    from .. import archives, checks
    from ..files.logs import load_log
    from ..offline.parted import fit_offline, parted_defaults
    from ..reports.table_forms import Table, cell
    from ..spreadsheets import write_csv

    name, settings = parse_spec(algo)
    checks.choice("offline algorithm", name, ["parted"])
    for key in settings:
        checks.choice("parameter of parted", key, parted_defaults())
    table = None if features is None else archives.read_arrays(features).get("features")
    if features is not None and table is None:
        raise InputError(f"{features} has no array named features")
    log = load_log(file, horizon, encoding=encoding)
    settings["reward_range"] = options.values(reward_range)
    fit = fit_offline(log, table, **settings)
    columns = {name: column.to_numpy() for name, column in fit.to_pandas().items()}
    is_chosen = columns["chosen"] == 1
    policy = {
        name: columns[name][is_chosen].tolist() for name in ("step", "state", "action", "visits")
    }
    rows = [dict(zip(policy, row, strict=True)) for row in zip(*policy.values(), strict=True)]
    if as_json:
        options.print_json(
            {"episodes": len(log), "value": fit.value, "policy": rows, "notes": fit.notes}
        )
    else:
        seen = [row for row in rows if row["visits"]]
        shown = Table(seen[:_MOST_ROWS_PRINTED], {name: cell(name) for name in policy}, 3).as_text()
        more = "\n…" if len(seen) > _MOST_ROWS_PRINTED else ""
        read = f"{len(log):,} episodes, {len(log.states):,} steps, H = {log.horizon}"
        head = f"{read}. Pessimistic value: {fit.value:.4g}"
        click.echo("\n\n".join([head, shown + more, *fit.notes]))
    if out is not None:
        write_csv(out / "policy.csv", [policy], policy)
        write_csv(out / "rewards.csv", [columns], columns)
        archives.write_text(out / "notes.txt", "\n\n".join(fit.notes) + "\n")
        options.say_written(out / "policy.csv", out / "rewards.csv", out / "notes.txt")

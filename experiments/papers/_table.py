"""A paper's results as Markdown, from the dict that is also saved as JSON."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from jaxgan.plots import tables

Json = dict[str, Any]


def markdown(table: Json) -> str:
    """Every line with a value names its overrides, so that it cannot be copied out as the recipe's result."""
    done = {name: part for name, part in table["parts"].items() if part}
    values = [line for name, part in done.items() for line in _values(name, part)]
    runs = [line for name, part in done.items() for line in _runs(name, part)]
    blocks = [
        f"# {table['title'].removesuffix('.')}",
        tables.markdown(("Part", "Quantity", "Published", "Measured", "Overrides"), values),
        tables.markdown(("Part", "Experiment", "Set by the part", "Seeds", "Steps", "Data", "Hardware"), runs),
    ]
    if missing := [name for name in table["parts"] if name not in done]:
        blocks.append(f"Not run: {', '.join(missing)}.")
    return "\n\n".join(blocks) + "\n"


def _values(name: str, part: Json) -> Iterator[tuple[str, ...]]:
    shared = set.intersection(*(set(run["overrides"]) for run in part["runs"]))
    overrides = _settings(sorted({*part["overrides"], *shared}))
    for row in part["rows"]:
        yield name, row["quantity"], row["published"] or "none", _measured(row), overrides
    for run in part["runs"]:
        if run["diverged"]:
            yield name, f"Outcome of {tables.code(run['name'])}", "none", tables.code(run["diverged"]), overrides


def _measured(row: Json) -> str:
    def text(value: float | None) -> str:
        return "no value" if value is None else format(value, row["format"])

    measured = row["measured"]
    if not isinstance(measured, list):
        return text(measured) + ("" if row["standard_error"] is None else f" ± {text(row['standard_error'])}")
    each = ", ".join(map(text, measured))
    # A mean over the survivors alone would flatter a method that diverges.
    return each if None in measured else f"{each} (mean {fmean(measured):{row['format'].replace('.0f', '.1f')}})"


def _runs(name: str, part: Json) -> Iterator[tuple[str, ...]]:
    """A line for all the runs that differ only in seed and length."""
    groups: dict[tuple[str, ...], list[Json]] = {}
    for run in part["runs"]:
        own = _settings(text for text in run["overrides"] if not text.startswith(("seed=", "steps=")))
        data = f"{tables.code(run['data'])} ({run['fingerprint'][:8]})"
        experiment = tables.code(run.get("experiment", part["experiment"]))
        groups.setdefault((experiment, own, data, "{devices}, jax {jax}".format(**run["environment"])), []).append(run)
    for (experiment, own, *rest), runs in groups.items():
        seeds = ", ".join(dict.fromkeys(str(run["seed"]) for run in runs))
        steps = "; ".join(dict.fromkeys(f"{run['steps']:,}" for run in runs))
        yield name, experiment, own, seeds, steps, *rest


def _settings(overrides: Iterable[str]) -> str:
    return " ".join(map(tables.code, overrides)) or "none"

"""Writing a comparison as a table in Markdown, LaTeX or CSV, or as curves."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.plots import tables
from jaxgan.run.folder import summarise
from jaxgan.run.logs import SCORES
from jaxgan.study.comparison import Comparison, Group, spread
from jaxgan.study.results import Result

Escape = Callable[[str], str]  # makes a user's text safe in the table's format


def markdown(comparison: Comparison) -> str:
    header, *rows = _cells(comparison, tables.code)
    return "\n\n".join([tables.markdown(header, rows), *_notes(comparison, tables.code)]) + "\n"


def latex(comparison: Comparison) -> str:
    header, *rows = _cells(comparison, tables.latex_text)
    caption = " ".join(_notes(comparison, tables.latex_text))
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", tables.latex(header, rows), r"\end{table}"]
    return "\n".join(lines).replace("±", r"$\pm$") + "\n"


def csv(comparison: Comparison) -> str:
    keys = _keys(comparison)
    header = [*keys, "checkpoint", "runs", "finished"]
    header += [f"{_short(metric)} {part}" for metric in comparison.metrics for part in ("mean", "deviation", "count")]
    rows: list[list[Any]] = [[*header, "folders", "sources", "left out", "code changes"]]
    for group in comparison.groups:
        settings = [group.settings.get(key, "") for key in keys]
        row = [x if type(x) in (int, float) else _text(x) for x in settings]
        row += [comparison.checkpoint, len(group.runs), len(group.finished)]
        for values in (comparison.values(group, metric) for metric in comparison.metrics):
            row += [*spread(values), len(values)]
        reasons = [f"{run.name}: {run.excluded}" for run in group.runs if run.excluded]
        row += ["; ".join(run.name for run in group.runs), len(group.distinct("source")) or 1, "; ".join(reasons)]
        rows.append([*row, " ".join(_code_changes(group.runs, str))])
    return tables.comma_separated(rows)


def curves(comparison: Comparison, path: Path) -> None:
    """Plots each group's mean over its finished runs, in a band of one deviation. Excluded runs are dotted."""
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    from jaxgan.plots import figures

    groups, columns = comparison.groups, min(len(comparison.metrics), 3)
    figure, panels = figures.panels(math.ceil(len(comparison.metrics) / columns), columns, (5.5, 3.6))
    many = colormaps["turbo"](np.linspace(0, 1, len(groups)))
    colours = figures.COLOURS if len(groups) <= len(figures.COLOURS) else many
    for axes, metric in zip(panels, comparison.metrics, strict=False):
        figures.curves(axes, {}, "")
        axes.autoscale()
        axes.set_ylabel(_short(metric), parse_math=False)
        for group, colour in zip(groups, colours, strict=False):
            if lines := [line for run in group.finished if (line := comparison.curve(run, metric))]:
                steps = sorted(set.intersection(*map(set, lines)))
                values = np.array([[line[step] for step in steps] for line in lines])
                mean, deviation = values.mean(axis=0), values.std(axis=0, ddof=min(len(lines) - 1, 1))
                axes.plot(steps, mean, ".-" if len(steps) <= 60 else "-", color=colour)
                axes.fill_between(steps, mean - deviation, mean + deviation, color=colour, alpha=0.2, linewidth=0)
            limits = axes.get_ylim() if lines else None
            for line in (comparison.curve(run, metric) for run in group.runs if run.excluded):
                # A diverging run must not flatten the others.
                axes.plot(list(line), list(line.values()), ".:", color=colour, markersize=3, scaley=not limits)
    for axes in panels[len(comparison.metrics) :]:
        axes.remove()
    handles = [Line2D([], [], color=colour) for colour, _ in zip(colours, groups, strict=False)]
    legend = figure.legend(handles, map(_label, groups), loc="outside lower center", frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.2 * len(groups))
    figures.save(figure, path)


TABLES = {".md": markdown, ".csv": csv, ".tex": latex}


def _cells(comparison: Comparison, escape: Escape) -> list[list[str]]:
    """Returns the table's header, and then a row for each group."""
    keys = _keys(comparison)
    rows = [["run", *map(escape, keys), "seeds", *(escape(_short(name)) for name in comparison.metrics)]]
    for group in comparison.groups:
        done = len(group.finished)
        row = [", ".join(escape(run.name) for run in group.runs)]
        row += [escape(_text(group.settings.get(key, ""))) for key in keys]
        row.append(str(done) if done == len(group.runs) else f"{done} of {len(group.runs)}")
        rows.append(row + [_summary(comparison.values(group, metric), done) for metric in comparison.metrics])
    shows_names = not keys or all(len(group.runs) == 1 for group in comparison.groups)
    return rows if shows_names else [row[1:] for row in rows]


def _summary(values: list[float], finished: int) -> str:
    mean, deviation = spread(values)
    if mean is None:
        return "none"
    text = f"{mean:.4g}" if deviation is None else f"{mean:.4g} ± {deviation:.2g}"
    return text if len(values) == finished else f"{text} (of {len(values)})"


def _notes(comparison: Comparison, escape: Escape) -> Iterator[str]:
    """Yields the sentences that go under the table."""
    by = f" by {escape(comparison.ranked_by)}" if comparison.ranked_by else ""
    yield f"Mean ± standard deviation over the finished seeds, at the {comparison.checkpoint} checkpoint{by}."
    for name, protocol in comparison.protocols.items():
        against = f" against {escape(protocol['reference'])}" if "reference" in protocol else ""
        better = "higher" if protocol["higher_is_better"] else "lower"
        space = f", in {escape(str(protocol['features']))} features" if "features" in protocol else ""
        yield f"{escape(name)}: {protocol['count']:,} samples{against}{space}; {better} is better."
    for group in comparison.groups:
        if len(group.distinct("source")) > 1:
            yield f"The source code differs among these seeds: {', '.join(escape(run.name) for run in group.runs)}."
    if differences := comparison.code_differences:
        yield f"The code differs among these runs: {escape(summarise(differences))}."
    if len({run.jaxgan for run in comparison.runs if run.data}) > 1:
        yield "jaxgan's own code differs among these runs."
    yield from _code_changes(comparison.runs, escape)
    yield from (f"Not counted: {escape(run.name)}, {run.excluded}." for run in comparison.runs if run.excluded)


def _code_changes(runs: list[Result], escape: Escape) -> Iterator[str]:
    for run in runs:
        for change in run.code_changes:
            what = escape(summarise(change["changes"])) if change["changes"] else "jaxgan's own"
            yield f"The code of {escape(run.name)} changed at step {change['step']:,}: {what}."


def _keys(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(key for group in comparison.groups for key in group.settings))


def _label(group: Group) -> str:
    settings = ", ".join(f"{key}={_text(value)}" for key, value in group.settings.items() if value != "")
    return f"{settings or 'all runs'} ({len(group.finished)} of {len(group.runs)} finished)"


def _short(metric: str) -> str:
    return metric.removeprefix(SCORES)


def _text(value: Any) -> str:
    """Formats a setting's value. jaxgan's own functions and classes get the short names that overrides take."""
    if isinstance(value, list):
        return f"({', '.join(map(_text, value))})"
    is_ours = isinstance(value, str) and value.startswith("jaxgan.") and value.replace(".", "").isidentifier()
    return value.rpartition(".")[2] if is_ours else str(value)

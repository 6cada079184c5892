"""`jaxgan compare`: prints a table of runs, and writes it or their curves in the format of each file's suffix."""

from collections.abc import Sequence
from pathlib import Path

from jaxgan.errors import require
from jaxgan.study import output, results
from jaxgan.study.comparison import Comparison
from jaxgan.system import files, outputs
from jaxgan.system.console import say


def compare(folders: Sequence[Path], metrics: str | None, checkpoint: str, outs: Sequence[Path]) -> None:
    outs = [outputs.local_path(path) for path in outs]
    suffixes = [*output.TABLES, ".png"]
    for path in outs:
        require(path.suffix.lower() in suffixes, f"Cannot write {path}. Name a {', '.join(suffixes)} file.")
        outputs.check_may_replace(path, "compare")
    names = [name.strip() for name in metrics.split(",")] if metrics else []
    runs = results.find([outputs.local_path(folder) for folder in folders], names)
    comparison = Comparison(runs, names, checkpoint)
    for path in outs:
        table = output.TABLES.get(path.suffix.lower())
        if not table:  # a picture among the data would be read as an example
            for data in {run.data_path for run in runs}:
                outputs.check_is_outside(path, data)
        with outputs.output(path, "compare"):
            if table:
                files.write(path, table(comparison).encode(errors="replace"))
            else:
                output.curves(comparison, path)
    say(output.markdown(comparison).rstrip())

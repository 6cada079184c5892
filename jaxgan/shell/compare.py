"""`jaxgan compare`: the kind of each output follows from its name."""

from collections.abc import Sequence
from pathlib import Path

from jaxgan.errors import require
from jaxgan.study import output, results
from jaxgan.study.comparison import Comparison
from jaxgan.system import outputs
from jaxgan.system.console import say


def compare(folders: Sequence[Path], metrics: str | None, checkpoint: str, outs: Sequence[Path]) -> None:
    outs = [outputs.local_path(path) for path in outs]
    for path in outs:
        require(path.suffix.lower() in output.WRITERS, f"Cannot write {path}. Name a {', '.join(output.WRITERS)} file.")
        outputs.check_may_replace(path, "compare")
    names = [name.strip() for name in metrics.split(",")] if metrics else []
    runs = results.find([outputs.local_path(folder) for folder in folders], names)
    comparison = Comparison(runs, names, checkpoint)
    for path in outs:
        for data in {run.data_path for run in runs} if path.suffix.lower() == ".png" else ():
            outputs.check_is_outside(path, data)
        with outputs.output(path, "compare"):
            output.WRITERS[path.suffix.lower()](comparison, path)
    say(output.markdown(comparison).rstrip())

"""`jaxgan compare`: the kind of each output follows from its name."""

from collections.abc import Sequence
from pathlib import Path

from jaxgan.errors import require
from jaxgan.run.console import say
from jaxgan.study import output, results
from jaxgan.study.comparison import Comparison


def compare(folders: Sequence[Path], metrics: str | None, checkpoint: str, outs: Sequence[Path]) -> None:
    for path in outs:
        require(path.suffix.lower() in output.WRITERS, f"Cannot write {path}. Name a {', '.join(output.WRITERS)} file.")
    names = [name.strip() for name in metrics.split(",")] if metrics else []
    comparison = Comparison(results.find([folder.expanduser() for folder in folders]), names, checkpoint)
    for path in outs:
        output.WRITERS[path.suffix.lower()](comparison, path.expanduser())
    say(output.markdown(comparison).rstrip())

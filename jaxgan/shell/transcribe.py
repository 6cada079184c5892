"""Writing an experiment file for an experiment that was built in Python, so that its run can be opened."""

import ast
import functools
import os
import re
import sys
from contextlib import nullcontext
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.config.description import is_public, locate
from jaxgan.config.fingerprint import fingerprint
from jaxgan.config.settings import children, is_dataclass, is_function, is_plain, replace
from jaxgan.config.syntax import check_is_as_run, text_of
from jaxgan.run.experiment import PACING, Experiment
from jaxgan.run.folder import NOT_TRAINING
from jaxgan.run.source import TRANSCRIPT, SourceCode
from jaxgan.shell.experiment_file import ENTRY, Loaded, collected, small_files
from jaxgan.shell.modules import Modules
from jaxgan.system.console import warn

_SCRIPT = "_script"  # the copy of the running script
IN_MEMORY = "(a Python object)"  # stands for data that has no path
_FILE = '''"""Written by jaxgan from an experiment that was built in Python, so that its run can be opened."""

{imports}

def unnamed(*args, **kwargs):
    raise NotImplementedError("This part of the experiment had no name by which to import it.")


experiment = {body}
'''


def transcribed(experiment: Experiment) -> Loaded:
    code, transcript = fingerprint(experiment, NOT_TRAINING), Transcript(experiment)
    if not transcript.can_sample:
        warn(
            "The generator has parts that cannot be imported, so only jaxgan.load(workdir, experiment) will open this "
            "run. Define them in a module, or parse arguments and train under `if __name__ == '__main__':`."
        )
    source = with_fields(transcript.source(), code=code)
    return Loaded(experiment, lambda: source, nullcontext, code)


class Transcript:
    """An experiment as Python source."""

    def __init__(self, experiment: Experiment) -> None:
        self._modules: set[str] = set()
        self._nameless = 0
        for part in (experiment.generator.network, experiment.latent, experiment.pixels):
            self._write(part)
        self.can_sample = not self._nameless
        # Without the pacing, so that more steps are no change of source.
        usual = {name: children(experiment)[name].default for name in (*PACING, "callbacks")}
        data = experiment.data if isinstance(experiment.data, str) else IN_MEMORY
        self._body = self._write(replace(experiment, {"data": data, **usual}))

    def source(self) -> SourceCode:
        imports = "".join(f"import {module}\n" for module in sorted(self._modules))
        modules, text = Modules(None), _FILE.format(imports=imports, body=self._body).encode()
        if _SCRIPT in self._modules:
            script = vars(sys.modules["__main__"])
            modules.add(_SCRIPT, Path(script["__file__"]).absolute(), text_of(script))
        modules.add_imports(text)
        # Their imports are over, so the files that they opened can only be told by their names.
        for place, content in modules.contents.items():
            for name in _strings(content):
                modules.opened |= {Path(os.path.abspath(place.parent / name)): False}  # noqa: PTH100
                modules.opened |= {Path(os.path.abspath(name)): True} if os.path.isfile(name) and name[0] != "/" else {}  # noqa: PTH100, PTH113
        own = [place.parent for name, place in modules.places.items() if not name.startswith("jaxgan.")]
        entry = Path(os.path.commonpath(own) if own else Path.cwd(), TRANSCRIPT)
        opened = small_files(modules, modules.opened)
        modules.places[ENTRY], modules.contents[entry] = entry, text
        return collected(modules, entry, opened)

    def _write(self, value: Any, indent: str = "\n") -> str:
        inner = indent + "    "

        def block(opening: str, items: list[str], closing: str) -> str:
            return opening + "".join(f"{inner}{item}," for item in items) + (indent if items else "") + closing

        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return f'float("{value}")'
        if type(value) in (tuple, list):
            items = "".join(f"{self._write(item, indent)}, " for item in value).rstrip()
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if is_plain(value):
            return repr(value)
        if type(value) is dict:
            return block("{", [f"{self._write(k)}: {self._write(v, inner)}" for k, v in value.items()], "}")
        if is_function(value) or isinstance(value, type):
            return self._name(value)
        if isinstance(value, functools.partial) and (function := self._write(value.func)) != "unnamed":
            arguments = [function, *(self._write(item, inner) for item in value.args)]
            arguments += [f"{name}={self._write(item, inner)}" for name, item in value.keywords.items()]
            return block(f"{self._name(type(value))}(", arguments, ")")
        if is_dataclass(value) and (name := self._name(type(value))) != "unnamed":
            fields = {k: s.value for k, s in children(value).items() if s.value is not s.default}
            return block(f"{name}(", [f"{k}={self._write(v, inner)}" for k, v in fields.items()], ")")
        return self._name(None)

    def _name(self, thing: Any) -> str:
        if thing is None or not is_public(thing):
            self._nameless += 1
            return "unnamed"
        module, name = locate(thing)
        if module.startswith("__"):
            if module != "__main__" or not _script_is_guarded():
                return self._name(None)
            module = _SCRIPT
        self._modules.add(module)
        return f"{module}.{name}"


def _strings(content: bytes) -> set[str]:
    """Returns the string constants that could name a file."""
    constants = (node.value for node in ast.walk(ast.parse(content)) if isinstance(node, ast.Constant))
    return {text for text in constants if isinstance(text, str) and re.fullmatch(r"[\w ./-]{1,200}\.\w+", text)}


def _script_is_guarded() -> bool:
    """Says whether the running script can be imported without running again what it is running now."""
    script = sys.modules["__main__"]
    frame: Any = sys._getframe()
    while frame and not (frame.f_globals is vars(script) and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    if frame is None or not Path(getattr(script, "__file__", "")).is_file():
        return False
    check_is_as_run(frame.f_code, vars(script))
    statements = ast.parse(text_of(vars(script))).body
    running = next((node for node in statements if frame.f_lineno <= (node.end_lineno or 0)), statements[-1])
    on_import = [node for node in statements if node is not running and not isinstance(node, ast.FunctionDef)]
    # Imported by another program, a script that reads its command line would get that program's.
    reads_arguments = any(re.search(r"\bargv\b|parse_\w*args", ast.unparse(node)) for node in on_import)
    return isinstance(running, ast.If) and "__name__" in ast.unparse(running.test) and not reads_arguments

"""GANs in JAX: one train step, plain Python experiments, exact resume. `__init__.pyi` lists the public names."""

from pathlib import Path

import lazy_loader

# Python that starts in a clone imports this folder, even if jaxgan is installed. The experiments are then beside it.
if (_clone := Path(__file__).parents[1]).joinpath("experiments", "papers").is_dir():
    __path__.append(str(_clone))

# Names load on first use, so that `jaxgan --help` and a stop signal never wait for JAX to be imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""The command line. Each command imports what it needs, so that help and listings are instant."""

import argparse
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from jaxgan.errors import Diverged, InputError, Stopped, require
from jaxgan.shell import bundled, process_setup
from jaxgan.system.signals import stop_signals

EXIT_CODES = "exit codes: 0 finished, 2 bad input, 3 diverged, 75 stopped and saved"


def main() -> None:
    """Runs a command, after the changes to the whole process that a library must not make."""
    process_setup.tune()
    warnings.formatwarning = _format_warning  # type: ignore[assignment]
    # Until the loop takes these over there is nothing to save, and every write is safe to cut short.
    if sys.argv[1:2] in (["train"], ["reproduce"], ["sweep"]):
        for number in stop_signals():
            signal.signal(number, lambda *_: os._exit(Stopped.exit_code))
    else:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback
    code = run(sys.argv[1:])
    if code == Stopped.exit_code:
        os._exit(code)  # an orderly exit would wait for a compilation that is under way
    sys.exit(code)


def run(argv: Sequence[str]) -> int:
    parser = _parser()
    # argparse would take attributes such as -1,1 for an option.
    argv = [f" {word}" if re.fullmatch(r"-[\d.]+,.*", word) else word for word in argv]
    arguments, rest = parser.parse_known_args(argv)
    # argparse cannot collect overrides that come after an option.
    if unknown := [word for word in rest if word.startswith("-") or "overrides" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.overrides = [*getattr(arguments, "overrides", []), *rest]
    try:
        arguments.command(arguments)
    except (InputError, Diverged, Stopped) as error:
        with suppress(OSError):
            print(error if isinstance(error, Stopped) else f"error: {error}", file=sys.stderr, flush=True)
        return error.exit_code
    return 0


def _format_warning(message: Any, category: type[Warning], *place: Any, usual: Any = warnings.formatwarning) -> str:
    """Ours speak of the user's settings, so a line of our source would only distract."""
    return f"warning: {message}\n" if category.__module__.startswith("jaxgan.") else usual(message, category, *place)


def _consents(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"allow_code_change": arguments.allow_code_change, "trust": arguments.trust}


def _list(_: argparse.Namespace) -> None:
    lines = []
    for command, files in (("train", bundled.bundled()), ("reproduce", bundled.bundled("papers"))):
        lines += [f"jaxgan {command}", *(f"  {name:<20}{bundled.headline(path)}" for name, path in files.items())]
    print("\n".join(lines))


def _train(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.api import fit
    from jaxgan.shell.dry_run import dry_run

    require(not (arguments.dry_run and arguments.distributed), "A dry run is one process. Leave out --distributed.")
    process_setup.keep_the_heap_small()
    with process_setup.among_others(arguments.distributed) if arguments.distributed else nullcontext():
        command = dry_run if arguments.dry_run else fit
        command(arguments.experiment, arguments.workdir, arguments.overrides, **_consents(arguments))


def _sweep(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.sweep import sweep

    process_setup.keep_the_heap_small()
    planned = (arguments.experiment, arguments.workdir, arguments.grid, arguments.overrides)
    sweep(*planned, arguments.index, arguments.dry_run, **_consents(arguments))


def _compare(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.compare import compare

    compare(arguments.folders, arguments.metrics, arguments.checkpoint, arguments.out)


def _reproduce(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.reproduce import reproduce

    process_setup.keep_the_heap_small()
    reproduce(arguments.name, arguments.workdir, arguments.overrides)


def _sample(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.api import load
    from jaxgan.shell.sample import save_samples

    process_setup.share_one_heap()
    open_run = partial(load, arguments.run, checkpoint=arguments.checkpoint, raw=arguments.raw, **_consents(arguments))
    save_samples(open_run, arguments.out, arguments.count, arguments.seed, arguments.label, arguments.truncation)


def _project(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.api import load
    from jaxgan.shell.project import save_projection

    open_run = partial(load, arguments.run, checkpoint=arguments.checkpoint, raw=arguments.raw, **_consents(arguments))
    options = {name: getattr(arguments, name) for name in ("label", "steps", "space")}
    save_projection(open_run, arguments.input, arguments.overrides, arguments.out, **options)


def _translate(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.api import load
    from jaxgan.shell.translate import save_translations

    open_run = partial(load, arguments.run, checkpoint=arguments.checkpoint, raw=arguments.raw, **_consents(arguments))
    save_translations(open_run, arguments.input, arguments.overrides, arguments.out, arguments.label, arguments.reverse)


def _export(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.api import export, load

    run = load(arguments.run, checkpoint=arguments.checkpoint, raw=arguments.raw, **_consents(arguments))
    export(run, arguments.out)
    print(f"Wrote the generator of step {run.step} to {arguments.out}")


def _eval(arguments: argparse.Namespace) -> None:
    process_setup.share_one_heap()
    weights = f"features.{'model' if arguments.features == 'dinov2' else 'weights'}={arguments.weights}"
    overrides = [*arguments.overrides, weights] if arguments.weights else arguments.overrides
    options = ("features", "metrics", "count", "seed", "truncation", "checkpoint")
    chosen = {name: getattr(arguments, name) for name in options}
    chosen["features"] = chosen["features"] or ("inception" if arguments.weights else None)
    with redirect_stdout(sys.stderr if arguments.json else sys.stdout):  # an experiment's file may print too
        from jaxgan.shell.evaluate import evaluate, report

        scores = evaluate(arguments.source, arguments.against, overrides=overrides, **chosen, **_consents(arguments))
    report(scores, arguments.json)


def _data(arguments: argparse.Namespace) -> None:
    from jaxgan.shell.show_data import show_data

    show_data(arguments.source, arguments.out, arguments.overrides)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(InputError.exit_code, f"error: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    epilog = f"example:\n  jaxgan train quickstart\n\n{EXIT_CODES}"
    parser = _Parser("jaxgan", description="Train GANs in JAX.", epilog=epilog, formatter_class=layout)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[..., None], purpose: str, example: str) -> argparse.ArgumentParser:
        epilog = f"example:\n  jaxgan {name} {example}".rstrip()
        added = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog, formatter_class=layout)
        added.set_defaults(command=function)
        return added

    command("list", _list, "List the bundled experiments, and the papers that can be reproduced.", "")

    example = "quickstart steps=500 generator.optimizer.learning_rate=1e-3"
    train = command("train", _train, "Train an experiment, or resume it.", example)
    train.add_argument("experiment", help="a bundled experiment's name, a Python file, or a run's folder")
    train.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a setting, by its dotted path")
    train.add_argument("--workdir", type=Path, metavar="DIR", help="the run folder (default: one under runs/)")
    train.add_argument("--dry-run", action="store_true", help="print every setting, the shapes and the counts")
    place = "be one of several processes: auto under Slurm or on a TPU pod, or else HOST:PORT,COUNT,INDEX"
    train.add_argument("--distributed", metavar="PLACE", help=place)

    example = "quickstart steps=500 --grid loss=hinge,wasserstein --grid seed=0,1,2 --workdir runs/losses"
    sweep = command("sweep", _sweep, "Train every combination of some settings, or go on with that.", example)
    sweep.add_argument("experiment", help="a bundled experiment's name, or the path of a Python file")
    sweep.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a setting of every run")
    values = "a setting's values; put one that has commas in brackets"
    sweep.add_argument("--grid", action="extend", nargs="+", required=True, metavar="KEY=V1,V2", help=values)
    sweep.add_argument("--workdir", type=Path, required=True, metavar="DIR", help="for a folder for each run")
    sweep.add_argument("--index", type=int, metavar="I", help="train only this combination, counting from 0")
    sweep.add_argument("--dry-run", action="store_true", help="list the runs with their indices")

    example = "runs/losses --out table.tex curves.png"
    compare = command("compare", _compare, "Print a table of runs, with means over their seeds.", example)
    compare.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="a run, or a folder of runs")
    compare.add_argument("--metrics", metavar="A,B", help="names in the logs (default: the scores, or the losses)")
    compare.add_argument("--checkpoint", default="last", metavar="WHICH", help="last (the default) or best")
    kinds = "also write the table (.md, .csv, .tex) or the curves (.png)"
    compare.add_argument("--out", type=Path, action="extend", nargs="+", default=[], metavar="PATH", help=kinds)

    purpose = "Train what a paper's figures need, and write them with a table of published and measured values."
    reproduce = command("reproduce", _reproduce, purpose, "mlp")
    reproduce.add_argument("name", help="a name from `jaxgan list`, or NAME/PART for one of its parts")
    reproduce.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a setting of every run")
    reproduce.add_argument("--workdir", type=Path, metavar="DIR", help="for the runs and the figures")

    example = "runs/quickstart --count 100 --seed 1 --out digits.png"
    sample = command("sample", _sample, "Make images with a run's generator.", example)
    sample.add_argument("run", type=Path, help="an export, or a run folder, whose experiment file this runs")
    sample.add_argument("--count", type=int, metavar="N", help="how many (default: 100, or 10 for each of --label all)")
    sample.add_argument("--seed", type=int, default=0, metavar="S", help="which images (default: 0)")
    kinds = "a grid (.png), an array (.npz), a latent walk (.gif) or a folder of PNGs (default: samples.png)"
    sample.add_argument("--out", default="samples.png", metavar="PATH", help=kinds)
    label = "of a conditional run: a class, all for a row of each, numbers such as 0.5,1, a picture, or an .npy of many"
    sample.add_argument("--label", metavar="L", help=label)
    checkpoints = "last (the default), best by the scores in training, or the step of a checkpoint or a snapshot"
    sample.add_argument("--checkpoint", default="last", metavar="WHICH", help=checkpoints)
    raw = "use the generator's own weights, and not their average (EMA)"
    sample.add_argument("--raw", action="store_true", help=raw)
    truncation = "from 0 to 1: scales the latents, or w, for more typical and less varied samples (default: 1)"
    sample.add_argument("--truncation", type=float, default=1.0, metavar="T", help=truncation)

    purpose = "Run an image-to-image generator on pictures of any size, up to 64 megapixels each."
    translate = command("translate", _translate, purpose, "runs/facades ~/facades split=test --out buildings/")
    translate.add_argument("run", type=Path, help="an export, or a run folder, whose experiment file this runs")
    translate.add_argument("input", help="one picture, or any data; of pairs or two domains, the input side is taken")
    settings = "split, image_size, max_examples, direction, inputs, layout, value_range or skip_unreadable"
    translate.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=settings)
    kinds = "a new folder, which keeps the files' names, an array (.npz), or each input beside its result (.png)"
    translate.add_argument("--out", required=True, metavar="PATH", help=kinds)
    label = "the domain to translate to, as StarGAN takes it: a class, attributes such as 1,0,1, or an .npy of many"
    translate.add_argument("--label", metavar="L", help=label)
    translate.add_argument("--reverse", action="store_true", help="translate the other way, as a CycleGAN can")
    translate.add_argument("--checkpoint", default="last", metavar="WHICH", help=checkpoints)
    translate.add_argument("--raw", action="store_true", help=raw)

    example = "runs/quickstart mnist_5k 'split=fit[:8]' --out found.png"
    project = command("project", _project, "Find the latents from which a run's generator makes pictures.", example)
    project.add_argument("run", type=Path, help="a run folder, whose experiment file this runs")
    project.add_argument("input", help="one picture, or any data")
    settings = "split, max_examples, layout, value_range or skip_unreadable"
    project.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=settings)
    kinds = "the latents and their images (.npz), or each target beside its result (.png)"
    project.add_argument("--out", type=Path, required=True, metavar="PATH", help=kinds)
    project.add_argument("--steps", type=int, metavar="N", help="of gradient descent for each picture (default: 500)")
    spaces = "z, or with a mapping w (the default there) or w+, which is one w for each layer"
    project.add_argument("--space", metavar="SPACE", help=spaces)
    label = "as sample takes it, or all for the best class (default: the data's own labels, or else the best class)"
    project.add_argument("--label", metavar="L", help=label)
    project.add_argument("--checkpoint", default="last", metavar="WHICH", help=checkpoints)
    project.add_argument("--raw", action="store_true", help=raw)

    purpose = "Write a run's generator alone, as StableHLO and safetensors."
    export = command("export", _export, purpose, "runs/quickstart --out digits")
    export.add_argument("run", type=Path, help="a run folder, whose experiment file this runs")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    export.add_argument("--checkpoint", default="last", metavar="WHICH", help=checkpoints)
    export.add_argument("--raw", action="store_true", help=raw)

    example = "runs/quickstart --metrics frechet,kid,precision,recall"
    score = command("eval", _eval, "Score a run, or any set of images.", example)
    score.add_argument("source", help="a run folder, whose experiment file this runs, an export, or any data")
    settings = "such as split=test (of the reference), source.split=test, image_size=64 or metrics.recall.k=5"
    score.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=settings)
    score.add_argument("--against", metavar="DATA", help="the reference (default: the run's own data)")
    kinds = "inception, dinov2, mnist, fashion_mnist, stacked_mnist or raw (default: those that suit the reference)"
    score.add_argument("--features", metavar="NAME", help=kinds)
    kinds = (
        "some of frechet, kid, classifier_score, precision, recall, density, coverage, parzen, modes, mode_kl "
        "and near_modes, and for pairs l1, psnr, ssim and lpips (default: the run's own, or frechet)"
    )
    score.add_argument("--metrics", metavar="A,B", help=kinds)
    score.add_argument("--weights", metavar="PATH", help="Inception's weights file, or DINOv2's folder or name")
    score.add_argument("--count", type=int, metavar="N", help="how many samples (default: 10,000 of a run; all data)")
    score.add_argument("--seed", type=int, metavar="S", help="which samples (default: 0)")
    score.add_argument("--truncation", type=float, default=1.0, metavar="T", help=truncation)
    score.add_argument("--checkpoint", metavar="WHICH", help=checkpoints)
    score.add_argument("--json", action="store_true", help="print each metric's value and protocol as JSON")

    for added in (train, sweep, sample, translate, project, export, score):
        changed = "go on although the code is not what trained the run; training marks the run"
        added.add_argument("--allow-code-change", action="store_true", help=changed)
        trusted = "run the Python in a run folder that this account did not make, now and from now on"
        added.add_argument("--trust", action="store_true", help=trusted)

    data = command("data", _data, "Report what the trainer would see.", "~/photos image_size=64 --out preview.png")
    data.add_argument("source", help="a name, tfds:NAME, or the path of a folder, an archive or an array")
    settings = (
        "split, image_size, channels, layout, value_range, label_type or skip_unreadable; "
        "and for image to image, direction, paired or inputs"
    )
    data.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=settings)
    data.add_argument("--out", type=Path, metavar="PATH", help="a preview (.png), or the whole set (.npz)")
    return parser

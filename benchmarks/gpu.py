"""Check and time the GPU's programs on a machine that has JAX but no TensorFlow.

    python -m benchmarks.gpu timings FOLDER    with TensorFlow: whole attacks, to be timed
    python -m benchmarks.gpu checks FOLDER     with TensorFlow: each attack's step, and the CPU's
    python -m benchmarks.gpu run FOLDER        with JAX

Both sides draw the same kernels, unless --images asks for the real ones. This checks the compiled
programs, and not TensorFlow's GPU runtime. `run` imports nothing of danaa, so Python 3.12 will do.
"""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from . import peers, xla_program
from .measure import print_header, print_row

CASES = {
    **peers.CASES,
    **{
        f"{attack}-resnet": peers.Case(attack, f"timm:{peers.RESNET}", peers.RESNET)
        for attack in ("best", "quick")
    },
    "OPS-resnet": peers.Case("OPS", f"timm:{peers.RESNET}", peers.RESNET, ours={"noises": 10}),
}
_ONE_STEP = {"num_iter": 1, "alpha": 8, "ens": 3, "base_iter": 1, "samples": 2, "copies": 2}
_ONE_STEP |= {"partners": 1, "noises": 2, "chains": 8}
_AGREEMENT = 0.95  # of values; chance is 0.5, and other rounding flips some signs


@cache
def _sources(name: str, layer: str | None, precision: str, for_gpu: bool = True) -> Any:
    from danaa import runtime
    from danaa.runs.sources import Sources
    from danaa.session import Session

    session = Session(precision=precision)
    device = replace(runtime.start(), is_gpu=for_gpu, has_bfloat16=True)
    session.start = lambda *_: device
    return Sources(session, session.sources(name, layer))


@cache
def _photos(folder: Path, source: str, count: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names, pixels, and the source's own classes for them."""
    from danaa.attacks.loop import classifier

    from danaa.inputs.images import list_images, read_image

    sources = _sources(source, None, "float32", False)
    files = dict([*list_images(folder, "--images").items()][:count])
    pixels = np.stack([read_image(file, sources.size) for file in files.values()])
    logits = classifier(sources.networks[0], xla=False)(pixels)
    return [*files], pixels, logits.argmax(1)[:, None].astype(np.int32)


def _export(
    file: Path, case: peers.Case, precision: str, batch: int, images: Path | None, is_check: bool
) -> None:
    from danaa.attacks.draws import image_keys
    from danaa.attacks.graphs import Program
    from danaa.attacks.loop import perturb
    from danaa.attacks.registry import make_attack

    from danaa.inputs.images import BUNDLED_PHOTOS
    from danaa.runs.pool import pool_of

    folder, options = file.parent, dict(case.ours)
    folder.mkdir(parents=True, exist_ok=True)
    names, *rows = _photos(images or BUNDLED_PHOTOS, case.source, batch)
    sources = _sources(case.source, options.pop("layer_name", None), precision)
    pool = pool_of(names, lambda name, _: rows[0][names.index(name)])
    attack = sources.fitted(make_attack(case.attack, options), pool)
    rows.append(image_keys(0, names if images else map(str, range(batch))))
    arguments = [xla_program.stored(folder, each, len(rows[-1])) for each in rows]
    inputs = [xla_program.array(folder, argument) for argument in arguments]
    function = partial(perturb, attack, sources.at_layers(attack))
    text, variables = xla_program.text_and_variables(Program(function, xla=True).function, inputs)
    arguments += [
        xla_program.stored(folder, np.asarray(each)) if images else xla_program.seeded(folder, each)
        for each in variables
    ]
    expected = xla_program.stored(folder, Program(function)(*inputs)[0]) if is_check else None
    xla_program.write(file, text, arguments, names=names, expected=expected)


def timings(
    folder: Path, cases: Sequence[str], precisions: Sequence[str], batch: int, images: Path | None
) -> None:
    for name, precision in product(cases, precisions):
        file = folder / f"{name}-{precision}-{batch}.program"
        _export(file, CASES[name], precision, batch, images, is_check=False)


def checks(folder: Path, attacks: Sequence[str] | None, source: str) -> None:
    from danaa.attacks.registry import ATTACKS

    for attack in attacks or ATTACKS:
        file = folder / f"{attack}-{source.rpartition(':')[2]}-step.program"
        _export(file, peers.Case(attack, source, "", ours=_ONE_STEP), "float32", 2, None, True)


def run(folder: Path, repeats: int, threads: int, output_dir: Path | None) -> None:
    import jax

    files, failed = sorted(folder.glob("*.program")), []
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    titles = "Compile, s", "s/image", "GB", "Values moved", "Same on a rerun", "Same as the CPU's"
    print_header("Program", *titles)
    programs = map(xla_program.Compiled, files)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            programs = [*pool.map(xla_program.Compiled, files)]
    for file, program in zip(files, programs, strict=True):
        (images, *reruns), seconds = program.run(repeats)
        expected = program.facts["expected"] and xla_program.array(
            folder, program.facts["expected"]
        )
        shares = [np.mean(images != program.arrays[0])]
        shares += [
            None if other is None else np.mean(images == other)
            for other in (reruns[0] if reruns else None, expected)
        ]
        print_row(
            file.stem,
            f"{program.compile_seconds:.0f}",
            f"{seconds / len(images):.3g}",
            f"{program.gigabytes:.1f}",
            *("" if share is None else f"{share:.2%}" for share in shares),
        )
        if expected is not None and not (shares[0] > 0.5 and shares[2] >= _AGREEMENT):
            failed.append(file.stem)
        for name, pixels in zip(program.facts["names"] if output_dir else [], images, strict=False):
            (output_dir / file.stem).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(output_dir / file.stem / Path(name).with_suffix(".png"))
    if failed:
        sys.exit(f"these do not agree with the CPU: {', '.join(failed)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    timing, checking, running = map(commands.add_parser, ("timings", "checks", "run"))
    for command, function in (timing, timings), (checking, checks), (running, run):
        command.add_argument("folder", type=Path)
        command.set_defaults(function=function)
    timing.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    timing.add_argument("--precisions", nargs="+", default=["bfloat16", "float32"])
    timing.add_argument("--batch", type=int, default=100)
    timing.add_argument("--images", type=Path, help="attack these, with the real weights")
    checking.add_argument("--attacks", nargs="+", help="default: all")
    checking.add_argument("--source", default="timm:resnet18.a1_in1k")
    running.add_argument("--repeats", type=int, default=3)
    running.add_argument("--threads", type=int, default=1, help="programs compiled at once")
    running.add_argument("--output_dir", type=Path, help="for a folder of PNGs from each program")
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)


if __name__ == "__main__":
    main()

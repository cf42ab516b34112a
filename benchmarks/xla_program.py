"""Check and time an attack's XLA program on a machine that has JAX but no TensorFlow.

    python -m benchmarks.xla_program export FOLDER --attack_method DANAA    with TensorFlow
    python -m benchmarks.xla_program run FOLDER                             with JAX

Both sides make the same seeded weights, so only text and a few images travel. This checks the
compiled program, not TensorFlow's GPU runtime.
"""

import argparse
import json
import re
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

_ONE_STEP = {"num_iter": 1, "alpha": 8, "ens": 3}
_AGREEMENT = 0.95  # of values; chance is 0.5, and a GPU's TF32 flips some signs


def seeded(index: int, shape: list[int], dtype: str) -> np.ndarray:
    deviation = np.sqrt(2 / np.prod(shape[:-1])) if len(shape) > 1 else 0.1
    values = np.random.RandomState(index).normal(0, deviation, shape)
    return values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def _export_one(
    folder: Path, name: str, recipe: Any, source: str, precision: str, batch: int
) -> tuple[Any, ...]:
    import tensorflow as tf
    from danaa.attacks.draws import image_keys
    from danaa.attacks.graphs import Program
    from danaa.attacks.loop import perturb
    from danaa.nets.architectures import ARCHITECTURES
    from danaa.nets.slim_network import SlimNetwork, trace

    from danaa.inputs.images import BUNDLED_PHOTOS, read_image

    blueprint = trace(ARCHITECTURES[source], precision)
    weights = {key: np.ones(shape, "f") for key, shape in blueprint.variables.items()}
    network = SlimNetwork(blueprint, weights, for_xla=True)
    photo = read_image(BUNDLED_PHOTOS / "cat.png")
    inputs = (
        np.stack([photo] * batch),
        np.full((batch, 1), 286, np.int32),
        image_keys(0, map(str, range(batch))),
    )
    attack = partial(perturb, recipe, [recipe.source_for(network)])
    compiled, tensors = Program(attack, xla=True).function, [tf.constant(array) for array in inputs]
    traced = compiled.get_concrete_function(*tensors)
    by_handle = {id(variable.handle): variable for variable in traced.variables}
    variables = [by_handle[id(handle)] for handle in traced.captured_inputs]
    for index, variable in enumerate(variables):
        variable.assign(seeded(index, variable.shape.as_list(), precision))
    text = compiled.experimental_get_compiler_ir(*tensors)(stage="stablehlo")
    # JAX refuses this one op.
    text = re.sub(
        r"mhlo\.copy (%[\w#]+) : (tensor<[^>]*>)", r"stablehlo.reshape \1 : (\2) -> \2", text
    )
    (folder / f"{name}.mlir").write_text(text)
    facts = {
        "attack": recipe.name,
        "source": source,
        "precision": precision,
        "weights": [each.shape.as_list() for each in variables],
    }
    (folder / f"{name}.json").write_text(json.dumps(facts))
    np.savez_compressed(folder / f"{name}.npz", photo=photo, labels=inputs[1], keys=inputs[2])
    return attack, inputs


def export(
    folder: Path, attack_method: str, model_name: str, precision: str, batch_size: int
) -> None:
    from danaa import runtime

    runtime.tensorflow()
    from danaa.attacks.graphs import Program
    from danaa.attacks.registry import make_attack

    folder.mkdir(parents=True, exist_ok=True)
    _export_one(folder, "whole", make_attack(attack_method), model_name, precision, batch_size)
    attack, inputs = _export_one(
        folder, "step", make_attack(attack_method, _ONE_STEP), model_name, "float32", 1
    )
    np.save(folder / "expected.npy", Program(attack)(*inputs)[0])


def _execute(folder: Path, name: str, repeats: int) -> tuple[np.ndarray, float, float]:
    """Return the images, and the seconds to compile and to run."""
    import jax
    import jax.extend

    facts, stored = (
        json.loads((folder / f"{name}.json").read_text()),
        np.load(folder / f"{name}.npz"),
    )
    arrays = [np.stack([stored["photo"]] * len(stored["keys"])), stored["labels"], stored["keys"]]
    arrays += [
        seeded(index, shape, facts["precision"]) for index, shape in enumerate(facts["weights"])
    ]
    backend, began = jax.extend.backend.get_backend(), time.perf_counter()
    program = backend.compile_and_load(
        (folder / f"{name}.mlir").read_text(),
        backend.devices()[:1],
        jax.extend.backend.get_compile_options(1, 1),
    )
    compiling, times = time.perf_counter() - began, []
    for _ in range(repeats):
        # The program may take over its arguments' memory, so each run gets fresh copies.
        arguments = jax.block_until_ready([jax.device_put(array.copy()) for array in arrays])
        began = time.perf_counter()
        outputs = jax.block_until_ready(program.execute(arguments))
        times.append(time.perf_counter() - began)
    return np.asarray(outputs[0]), compiling, min(times)


def run(folder: Path, repeats: int) -> None:
    import jax

    facts, expected = (
        json.loads((folder / "whole.json").read_text()),
        np.load(folder / "expected.npy"),
    )
    agreement = np.mean(_execute(folder, "step", 1)[0] == expected)
    moved = np.mean(expected != np.load(folder / "step.npz")["photo"])
    print(
        f"One float32 step moves {moved:.2%} of values, and agrees with TensorFlow's on "
        f"{agreement:.2%}"
    )
    images, compiling, seconds = _execute(folder, "whole", repeats)
    print(
        f"{facts['attack']} on {facts['source']}, {facts['precision']}, batch {len(images)}, "
        "through JAX on "
        f"{jax.devices()[0].device_kind}: {compiling:.1f} s to compile, "
        f"{seconds / len(images):.4f} s an image"
    )
    if min(agreement, moved) < _AGREEMENT:
        sys.exit("the step does not agree")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    exporting, running = commands.add_parser("export"), commands.add_parser("run")
    for command, function in ((exporting, export), (running, run)):
        command.add_argument("folder", type=Path)
        command.set_defaults(function=function)
    exporting.add_argument("--attack_method", default="DANAA")
    exporting.add_argument("--model_name", default="inception_v4")
    exporting.add_argument("--precision", default="bfloat16")
    exporting.add_argument("--batch_size", type=int, default=100)
    running.add_argument("--repeats", type=int, default=3)
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)


if __name__ == "__main__":
    main()

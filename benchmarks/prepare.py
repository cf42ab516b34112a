"""Inputs for the benchmarks. It runs in its own process, to keep the measuring one small.

python -m benchmarks.prepare FOLDER MODEL...    prints facts about the device and models
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from danaa.inputs.images import BUNDLED_PHOTOS

SIZES = {"png": (299, 299), "jpeg": (4000, 3000)}


def write_photos(folder: Path, kind: str, count: int) -> Path:
    """Different crops of the bundled photos. Grain gives a JPEG a camera's file size."""
    if not folder.exists():
        folder.mkdir(parents=True)
        rows = [
            line.split(",") for line in (BUNDLED_PHOTOS / "labels.csv").read_text().splitlines()[1:]
        ]
        random, labels = np.random.default_rng(0), []
        grain = Image.effect_noise(SIZES[kind], 64).convert("RGB")
        for number in range(count):
            file, label, _ = rows[number % len(rows)]
            left, top = random.uniform(0, 20, 2)
            photo = Image.open(BUNDLED_PHOTOS / file).resize(
                SIZES[kind], box=(left, top, left + 279, top + 279)
            )
            Image.blend(photo, grain, 0.08 * (kind == "jpeg")).save(
                folder / f"{number + 1}.{kind}", quality=92
            )
            labels.append(f"{label}\n")
        (folder / "labels.txt").write_text("".join(labels))
    return folder


def _describe(folder: Path, names: list[str]) -> None:
    """Make the weights ready, imports included, and count each model's forward pass."""
    from danaa.session import Session

    session = Session(folder)
    device = session.start()
    from danaa.attacks.cost import cost_of
    from danaa.attacks.graphs import Program
    from danaa.attacks.source import Source
    from danaa.checkpoints.catalogue import MODELS
    from danaa.nets.architectures import ARCHITECTURES

    from tests.tiny import weights_of, write_checkpoint

    gflop = {}
    for name in names:
        if name in MODELS and not MODELS[name].port:  # time does not depend on the values
            write_checkpoint(folder / f"{name}.ckpt", weights_of(ARCHITECTURES[name]))
        network = session.model(name).network(device, "float32")
        forward = Program(lambda images: [Source(network).logits(images)])  # noqa: B023
        image = np.zeros((1, *network.input_shape), np.float32)
        gflop[name] = cost_of([forward.traced(image)]).gflop
    print(
        json.dumps({"device": device.name, "precision": device.precision("auto"), "gflop": gflop})
    )


if __name__ == "__main__":
    _describe(Path(sys.argv[1]), sys.argv[2:])

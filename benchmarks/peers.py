"""Seconds an image beside torchattack, on the same weights, images, settings and cores.

    python -m benchmarks.peers IMAGES
    python -m benchmarks.peers --gpu --count 100    the peer alone, for `benchmarks.gpu`

Each tool runs in a process of its own, and start-up is left out. The peer takes the batch size that
is fastest in a short trial.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .measure import print_header, print_row, python

RESNET, VIT = "resnet50.tv_in1k", "vit_base_patch16_224.augreg2_in21k_ft_in1k"
_PEER_BATCHES = {"cpu": (1, 2, 4, 8), "cuda": (10, 25, 50, 100)}
_MOST_FOR_BSR = {"cpu": 1, "cuda": 25}  # It runs twenty copies of a batch at once.
_TRIAL = {"steps": 1, "num_ens": 1, "num_scale": 2}
_BSR_STEPS = 1  # of its ten, which are all alike and take twenty passes each
_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Case:
    attack: str
    source: str
    weights: str  # timm's
    theirs: dict[str, Any] = field(default_factory=dict)
    ours: dict[str, Any] = field(default_factory=dict)


def _at(layer: str, steps: int) -> dict[str, Any]:
    return {"steps": steps, "num_ens": 30, "feature_layer_cfg": layer}


_FROM_RESNET, _LAYER2 = (f"timm:{RESNET}", RESNET), {"layer_name": "layer2"}
CASES = {
    "DANAA-inception": Case("DANAA", "inception_v4", "inception_v4.tf_in1k", _at("features.9", 15)),
    "DANAA-resnet": Case("DANAA", *_FROM_RESNET, _at("layer2", 15), _LAYER2),
    "BFA-resnet": Case("BFA", *_FROM_RESNET, _at("layer2", 10), _LAYER2),
    "MI-FGSM-resnet": Case("MI-FGSM", *_FROM_RESNET),
    "BSR-resnet": Case(
        "BSR",
        *_FROM_RESNET,
        {"num_scale": 20, "steps": _BSR_STEPS},
        {"strips": 3, "zero": -1, "num_iter": _BSR_STEPS},
    ),
    "MI-FGSM-vit": Case("MI-FGSM", f"timm:{VIT}", VIT),
}


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _pixels(folder: str | None, count: int, size: tuple[int, int]) -> Any:
    """Too few images are repeated. With no folder they are noise, and danaa is not needed."""
    import numpy as np

    if folder is None:
        return np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
    from danaa.inputs.images import list_images, read_image

    files = [*list_images(Path(folder), "IMAGES").values()][:count]
    return np.resize([read_image(file, size) for file in files], (count, *size, 3))


def peer_seconds(
    name: str, folder: str | None, count: int, is_tuned: bool, device: str = "cpu"
) -> tuple[float, int]:
    """Seconds an image, and the batch.

    Tuned, it has frozen weights, channels last, cuDNN's search, and bfloat16 where there is any.
    """
    import timm
    import torch
    import torchattack
    from torchvision.transforms import Normalize

    case = CASES[name]
    on_cpu, torch.backends.cudnn.benchmark = device == "cpu", is_tuned
    model = timm.create_model(case.weights, pretrained=on_cpu).eval().to(device)
    config, layout = (
        model.pretrained_cfg,
        torch.channels_last if is_tuned else torch.contiguous_format,
    )
    model = model.requires_grad_(not is_tuned).to(memory_format=layout)
    pixels = torch.tensor(_pixels(folder, count, config["input_size"][1:]), device=device)
    clean = (pixels.permute(0, 3, 1, 2) / 255).contiguous(memory_format=layout)
    normalise = Normalize(config["mean"], config["std"])
    with torch.no_grad():
        labels = model(normalise(clean)).argmax(1)

    def prepared(images: torch.Tensor) -> torch.Tensor:
        """With frozen weights, its BFA finds no gradient unless the input asks for one."""
        return normalise(images).requires_grad_() if is_tuned else normalise(images)

    def run(batch: int, images: int, **changes: int) -> None:
        options = {"steps": 10, **case.theirs}
        options |= {key: value for key, value in changes.items() if key in options}
        kind = getattr(torchattack, case.attack.replace("-", ""))
        attack = kind(model, prepared, torch.device(device), eps=16 / 255, **options)
        has_bfloat16 = not on_cpu or torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(device, torch.bfloat16, is_tuned and has_bfloat16):
            for start in range(0, images, batch):
                # Fetching the images waits for a GPU to finish.
                attack(clean[start : start + batch], labels[start : start + batch]).cpu()

    def trial(batch: int) -> float:
        return min(_seconds(lambda: run(batch, batch, **_TRIAL)) for _ in range(2)) / batch

    most = _MOST_FOR_BSR[device] if case.attack == "BSR" else count
    batch = min((each for each in _PEER_BATCHES[device] if most % each == 0), key=trial)
    runs = [_seconds(lambda: run(batch, count)) for _ in range(1 if on_cpu else 2)]
    return min(runs) / count, batch


def our_seconds(name: str, folder: str, count: int, precision: str) -> tuple[float, str]:
    """As the command runs it, with the same sharing of cores."""
    import numpy as np

    import danaa
    from danaa import runtime
    from danaa.inputs.labels import Labels
    from danaa.runs.arrays import _prepare

    case = CASES[name]
    runtime.own_process()
    images = [*danaa.read_images(folder)[0][:count]]
    settings = {"model": case.source, "attack_method": case.attack, "precision": precision}
    job = _prepare(images, None, **settings, **case.ours)
    attacker, attacks = job.attacker, [job.method]
    attacker.costs(attacks)
    labels = Labels(attacker.predict([*job.clean], job.clean.__getitem__), "predictions")
    positions = {name: place for place, name in enumerate(job.clean)}

    def run() -> None:
        list(attacker.attack(attacks, positions, job.clean.__getitem__, labels, np.asarray))

    run()  # TensorFlow optimises a graph when it first runs, which is start-up.
    return _seconds(run) / count, attacker.sources.precision


def _in_own_process(function: str, *arguments: object) -> tuple[float, object, float]:
    call = f"print(json.dumps({function}{arguments!r}))"
    cost = python("-c", f"from benchmarks.peers import *; {call}")
    seconds, setting = json.loads(cost.output)
    return seconds, setting, cost.gigabytes


def _peer_on_gpu(cases: list[str], folder: str | None, count: int) -> None:
    """Its weights are random, as ours are there, so that the machine needs no download."""
    print_header("Case", "torchattack (batch)", "torchattack tuned (batch)")
    for name in cases:
        found = (peer_seconds(name, folder, count, is_tuned, "cuda") for is_tuned in (False, True))
        print_row(name, *(f"{seconds:.3g} ({batch})" for seconds, batch in found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?")
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--avx2", action="store_true", help="hold both tools to it, in float32")
    parser.add_argument("--gpu", action="store_true", help="time the peer alone, on a GPU")
    given = parser.parse_args()
    if given.gpu:
        return _peer_on_gpu(given.cases, given.images, given.count)
    if not given.images:
        parser.error("give a folder of images")
    os.environ.update(_AVX2 if given.avx2 else {})
    titles = ["Case", "torchattack (batch)", "danaa, float32", "Lead", "Peak GB"]
    titles += [] if given.avx2 else ["danaa's default", "Lead", "torchattack tuned", "Lead"]
    print_header(*titles)
    for name in given.cases:
        job = name, given.images, given.count
        peer, batch, _ = _in_own_process("peer_seconds", *job, False)
        ours, _, gigabytes = _in_own_process("our_seconds", *job, "float32")
        row = [
            name,
            f"{peer:.3g} ({batch})",
            f"{ours:.3g}",
            f"{peer / ours:.2f}",
            f"{gigabytes:.2f}",
        ]
        if not given.avx2:
            usual, precision, _ = _in_own_process("our_seconds", *job, "auto")
            tuned, batch, _ = _in_own_process("peer_seconds", *job, True)
            row += [f"{usual:.3g} ({precision})", f"{peer / usual:.2f}"]
            row += [f"{tuned:.3g} ({batch})", f"{tuned / usual:.2f}"]
        print_row(*row)


if __name__ == "__main__":
    main()

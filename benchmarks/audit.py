"""The audit beside APGD-CE and then APGD-T, from torchattacks: accuracy under attack, and time.

    pip install ".[timm]" scikit-learn && pip install --no-deps torchattacks
    python -m benchmarks.digits digits
    python -m benchmarks.audit digits/robust.py:net@0:1 digits/val --max_epsilon 40

torchattacks pins an old `requests` that it does not need here. Each tool runs in a new process, and
its time is that of the whole command.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from danaa.inputs.images import list_images, read_image

STEPS, TARGETS = 100, 9  # These are AutoAttack's.
_VALUES_IN_BATCH = 1_600_000


def _peer_model(name: str) -> Any:
    import torch

    if not name.startswith("timm:"):
        file, _, attribute = name.removesuffix("@0:1").rpartition(":")
        return runpy.run_path(file)[attribute]
    import timm
    from torchvision.transforms import Normalize

    model = timm.create_model(name.removeprefix("timm:"), pretrained=True)
    config = model.pretrained_cfg
    whole = torch.nn.Sequential(Normalize(config["mean"], config["std"]), model)
    return whole.to(memory_format=torch.channels_last)


def with_torchattacks(results: Path) -> float:
    """On the images, labels and budget of an audit. Its images are rounded before they count."""
    import torch
    import torchattacks

    audit = json.loads(results.read_text())
    model = _peer_model(audit["verdicts"][0]["model"]).eval().requires_grad_(False)
    files, side = list_images(Path(audit["input"]), ""), audit["image_size"]
    pixels = np.stack([read_image(files[name], (side, side)) for name in audit["images"]])
    clean = torch.tensor(pixels[..., : audit["channels"]]).permute(0, 3, 1, 2) / 255
    labels, epsilon = (
        torch.tensor(audit["labels"]) - 1,
        audit["verdicts"][0]["curve"][-1]["epsilon"],
    )
    settings = {"eps": epsilon / 255, "steps": STEPS}
    attacks = (
        lambda images, _: images,
        torchattacks.APGD(model, loss="ce", **settings),
        torchattacks.APGDT(model, n_classes=TARGETS + 1, **settings),
    )
    stands = torch.ones(len(clean), dtype=torch.bool)
    for attack in attacks:
        for rows in filter(len, stands.nonzero()[:, 0].split(_VALUES_IN_BATCH // clean[0].numel())):
            saved = (255 * attack(clean[rows], labels[rows])).round() / 255
            stands[rows] = model(saved).argmax(1) == labels[rows]
    return 100 * float(stands.float().mean())


def _timed(*arguments: object) -> tuple[str, float]:
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description="Other flags go to `danaa audit`.")
    parser.add_argument("model")
    parser.add_argument("images")
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        audit = "-m", "danaa", "audit", given.model, "--input_dir", given.images
        _, seconds = _timed(*audit, "--output_dir", scratch, *flags)
        results = Path(scratch, "results.json")
        record = json.loads(results.read_text())
        clean, *_, last = (each["accuracy"]["percent"] for each in record["verdicts"][0]["curve"])
        print(f"Clean: {clean:.1f}%. danaa: {last:.1f}% in {seconds:.0f} s {record['seconds']}")
        code = f"from benchmarks.audit import *; print(with_torchattacks(Path({str(results)!r})))"
        peer, seconds = _timed("-c", code)
        print(f"APGD-CE, then APGD-T: {float(peer):.1f}% in {seconds:.0f} s")


if __name__ == "__main__":
    main()

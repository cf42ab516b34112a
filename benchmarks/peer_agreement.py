"""The share of values on which two steps agree with torchattack's, on real ResNet-50 weights.

python -m benchmarks.peer_agreement
"""

from typing import Any

import numpy as np
import tensorflow as tf
import timm
import torch
import torchattack
from danaa.attacks import Pass, Update
from danaa.attacks.methods.fgsm import MIFGSM
from danaa.attacks.methods.sim import ScaleCopies
from danaa.attacks.ops import unit_mean
from danaa.attacks.steps import Step
from danaa.attacks.views import Move
from torchvision.transforms import Normalize

import danaa
from danaa.inputs.images import BUNDLED_PHOTOS

SOURCE, SCALES = "resnet50.tv_in1k", 3


class Forgetful(MIFGSM, Update):
    """torchattack's NI-FGSM adds the new gradient where the paper adds the old momentum."""

    def accumulated(self, slope: tf.Tensor, step: Step) -> tf.Tensor:
        return unit_mean(slope)


class Cumulative(Forgetful, ScaleCopies):
    """Its SI-NI-FGSM never clears the gradient, so each copy is added again for each later one."""

    views = SCALES

    def draw(self, turn: Pass) -> Move:
        def move(images: tf.Tensor) -> tf.Tensor:
            copy, later = self.dimmed(images, turn.copy), self.scales - 1 - turn.copy
            return copy + tf.cast(later, tf.float32) * (copy - tf.stop_gradient(copy))

        return move


_PLAIN = {"true_label": 1}
# By torchattack's name: its options, then our attack and its options. Budgets are in grey levels.
CASES: dict[str, tuple[dict[str, Any], Any, dict[str, Any]]] = {
    "IFGSM": ({}, "I-FGSM", {}),
    "MIFGSM": ({}, "MI-FGSM", {}),
    "NIFGSM": ({}, (Forgetful, "NI"), _PLAIN),
    "SINIFGSM": ({"m": SCALES}, (Cumulative, "NI"), _PLAIN | {"scales": SCALES, "zero": -1}),
    "PGDL2": ({"random_start": False}, "I-FGSM", {"norm": "l2", "max_epsilon": 1000, "alpha": 800}),
}


def shares() -> dict[str, float]:
    model = timm.create_model(SOURCE, pretrained=True).eval()
    normalise = Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    pixels = np.asarray(danaa.read_images(BUNDLED_PHOTOS, 224)[0])
    clean = torch.as_tensor(pixels).permute(0, 3, 1, 2) / 255
    labels, found = model(normalise(clean)).argmax(1), {}
    for name, (theirs, attack, ours) in CASES.items():
        ours = {"max_epsilon": 16, "alpha": 1, "num_iter": 2, **ours}
        budget = {"eps": ours["max_epsilon"] / 255, "alpha": ours["alpha"] / 255, "steps": 2}
        peer = getattr(torchattack, name)(model, normalise, torch.device("cpu"), **budget, **theirs)
        expected = (peer(clean, labels).detach() * 255).round().permute(0, 2, 3, 1).numpy()
        made = danaa.attack(
            pixels,
            labels.numpy(),
            model=f"timm:{SOURCE}",
            attack_method=attack,
            label_base=0,
            precision="float32",
            **ours,
        )
        # A step under L2 is no whole number, so there the two may round differently.
        found[name] = float(np.mean(np.abs(made.images - expected) <= ("norm" in ours)))
    return found


if __name__ == "__main__":
    for name, share in shares().items():
        print(f"{name} {100 * share:.2f}")

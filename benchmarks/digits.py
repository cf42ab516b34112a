"""Small networks for scikit-learn's digits, and a folder of images that they were not trained on.

python -m benchmarks.digits FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy

SIDE, HELD_OUT, EPOCHS, BATCH = 28, 200, 8, 50
TRAINING_EPSILON, TRAINING_STEPS = 40 / 255, 4
NAMES = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
MODEL_FILE = """
from pathlib import Path

import torch

net = torch.load(Path(__file__).with_suffix(".pt"), weights_only=False)
"""


def network() -> nn.Module:
    """The MNIST network of Madry et al. (2018)."""
    stages = [
        (nn.Conv2d(a, b, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 32), (32, 64))
    ]
    head = nn.Flatten(), nn.Linear(64 * 7 * 7, 1024), nn.ReLU(), nn.Linear(1024, 10)
    return nn.Sequential(*stages[0], *stages[1], *head)


def _attacked(
    net: nn.Module, clean: torch.Tensor, labels: torch.Tensor, epsilon: float
) -> torch.Tensor:
    images = (clean + epsilon * (2 * torch.rand_like(clean) - 1)).clamp(0, 1)
    for _ in range(TRAINING_STEPS):
        (slope,) = torch.autograd.grad(cross_entropy(net(images.requires_grad_()), labels), images)
        moved = images.detach() + 2 * epsilon / TRAINING_STEPS * slope.sign()
        images = moved.clamp(clean - epsilon, clean + epsilon).clamp(0, 1)
    return images


def trained(images: torch.Tensor, labels: torch.Tensor, epsilon: float) -> nn.Module:
    torch.manual_seed(0)
    net = network()
    optimiser = torch.optim.Adam(net.parameters(), 1e-3)
    for epoch in range(EPOCHS):
        for rows in torch.randperm(len(images)).split(BATCH):
            reach = epsilon * min(
                1, epoch / 2
            )  # At the full budget from the start, it learns nothing.
            shown = _attacked(net, images[rows], labels[rows], reach) if reach else images[rows]
            optimiser.zero_grad()
            cross_entropy(net(shown), labels[rows]).backward()
            optimiser.step()
    return net.eval()


def prepare(folder: Path) -> None:
    """Write val/CLASS/N.png, and the models normal.py:net and robust.py:net."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = (Image.fromarray(np.round(each * 255 / 16).astype(np.uint8)) for each in digits.images)
    pixels = np.stack([each.resize((SIDE, SIDE), Image.Resampling.BILINEAR) for each in small])
    for number in range(len(pixels) - HELD_OUT, len(pixels)):
        (place := folder / "val" / NAMES[digits.target[number]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(place / f"{number}.png")
    labels = torch.tensor([sorted(NAMES).index(NAMES[each]) for each in digits.target[:-HELD_OUT]])
    images = torch.tensor(pixels[:-HELD_OUT, None]) / 255
    for name, epsilon in ("normal", 0), ("robust", TRAINING_EPSILON):
        torch.save(trained(images, labels, epsilon), folder / f"{name}.pt")
        (folder / f"{name}.py").write_text(MODEL_FILE)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))

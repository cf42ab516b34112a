"""A user's small models and images: linear, so that their robustness can be worked out."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.conftest import read_json

NAMES = ["Zebra", "ant", "bee", "cat"]  # Capitals sort first, in Keras and torchvision too.
SIDE = 8


def problem(channels=3, classes=4, each=10):
    """Images around a pattern for each class, their labels from 0, and a model's weights."""
    random = np.random.default_rng(0)
    patterns = random.normal(0, 1, (classes, SIDE, SIDE, channels))
    labels = np.arange(classes).repeat(each)
    strength = random.uniform(3, 30, (len(labels), 1, 1, 1))
    # Some pixels are black or white, where an attack can move only one way.
    ground = random.choice([-40, 128, 128, 295], patterns.shape[1:])
    pixels = ground + strength * patterns[labels] + random.normal(0, 4, patterns[labels].shape)
    kernel = patterns.reshape(classes, -1).T.astype(np.float32)
    bias = -(ground.clip(0, 255).ravel() / 255 @ kernel).astype(np.float32)
    return pixels.round().clip(0, 255).astype(np.uint8), labels, (kernel, bias)


def keras_model(weights, *front, gain=1, head="softmax"):
    import keras

    kernel, bias = weights
    shape = SIDE, SIDE, len(kernel) // SIDE**2
    layers = [*front, keras.layers.Flatten(), keras.layers.Dense(len(bias), activation=head)]
    model = keras.Sequential([keras.Input(shape), *layers])
    model.layers[-1].set_weights([gain * kernel, gain * bias])
    return model


def torch_file(weights, front="x", back="z", name="own.py"):
    """A module in a file, with these expressions before and after its linear layer."""
    np.savez("weights.npz", *weights)
    Path(name).write_text(f"""
import numpy as np, torch
kernel, bias = map(torch.tensor, np.load("weights.npz").values())

class Net(torch.nn.Module):
    def forward(self, x):
        z = ({front}).permute(0, 2, 3, 1).flatten(1) @ kernel + bias
        return {back}

net = Net()
""")
    return f"{name}:net@0:1"


def save_folders(pixels, labels, names=NAMES, folder="val"):
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (place := Path(folder, names[label])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(place / f"{number}.png")
    return folder


def exactly_robust(pixels, labels, weights, epsilon, norm):
    """For each image, whether no change within the budget and the pixels' range can fool it."""
    (kernel, bias), found = weights, []
    for image, label in zip(pixels.reshape(len(pixels), -1).astype(float), labels, strict=True):
        slopes = (kernel - kernel[:, [label]]).T
        low, high = np.zeros(len(slopes)), np.full(len(slopes), 1e6)

        def change(factor, image=image, slopes=slopes):
            return (factor[:, None] * slopes).clip(-image, 255 - image)

        for _ in range(60):
            middle = (low + high) / 2
            fits = np.linalg.norm(change(middle), axis=1) <= epsilon
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        worst = (
            change(low) if norm == "l2" else (epsilon * np.sign(slopes)).clip(-image, 255 - image)
        )
        found.append((((image + worst) * slopes).sum(1) / 255 + bias - bias[label] <= 0).all())
    return np.array(found)


def verdict(folder="out", index=0):
    return read_json(f"{folder}/results.json")["verdicts"][index]


def counts(found):
    return [point["accuracy"]["count"] for point in found["curve"]]


def kinds(found):
    return {caveat["kind"]: caveat["void"] for caveat in found["caveats"]}

"""A tiny architecture and its models, so that whole commands run in a second.

python -m tests.tiny attack --model_name tiny ...
"""

import sys

import numpy as np
from danaa.checkpoints.catalogue import MODELS, Model
from danaa.nets.architectures import ARCHITECTURES, Architecture
from scipy.special import softmax

from .synthetic_weights import synthetic_weight

ARCHITECTURE = Architecture("tiny", "tests.tiny:tiny", "Tiny/Tiny/Mixed_2/concat")
TINY_MODELS = {
    "tiny": Model("tiny", "Tiny", "tiny", "2027_01_01"),
    "adv_tiny": Model("adv_tiny", "Tiny-adv", "tiny", "2027_01_01"),
}


def tiny(images, classes):
    from danaa.nets.blocks import average_pool, conv, halving_pool, inception, mixed

    layers = [
        conv("Conv2d_1a_5x5", 8, stride=5),
        halving_pool("MaxPool_1b_3x3"),
        mixed("Mixed_2", [conv("Conv2d_0a_3x3", 8)], [average_pool(), conv("Conv2d_0b_1x1", 8)]),
        conv("Conv2d_3a_1x1", 32),
    ]
    return inception("Tiny", images, layers, classes, "AvgPool_1a")


def weights_of(architecture, variant="", classes=1001):
    """Seeded weights. A variant differs a little in its last layer, like a retrained model."""
    from danaa.nets.slim_network import trace

    shapes = trace(architecture, classes=classes).variables
    weights = {name: synthetic_weight(name, shape) for name, shape in shapes.items()}
    last = list(weights)[-1]
    if variant:
        weights[last] += 0.1 * synthetic_weight(f"{variant}/biases", shapes[last])
    return weights


def logits_with(weights):
    from danaa.attacks.loop import classifier
    from danaa.nets.slim_network import SlimNetwork, trace

    classify = classifier(SlimNetwork(trace(ARCHITECTURE), weights), xla=False)
    return lambda pixels: classify(np.asarray(pixels, np.uint8))


def probabilities_of(variant=""):
    """The tiny model as a user's function. A variant shares only its first layers."""
    weights = weights_of(ARCHITECTURE)
    if variant:
        name = "Tiny/Logits/Logits/weights"
        weights[name] = synthetic_weight(f"{variant}/weights", weights[name].shape)
    logits = logits_with(weights)
    return lambda pixels: softmax(logits(pixels), axis=1)


def write_checkpoint(path, weights, version=1, scope=None):
    """In the official formats: V1 is one file, V2 an index and its data."""
    import tensorflow as tf

    path.parent.mkdir(parents=True, exist_ok=True)
    names = [f"{scope}/{name.partition('/')[2]}" if scope else name for name in weights]
    names, values = (
        [*names, "global_step"],
        [*map(tf.constant, weights.values()), tf.constant(7, tf.int64)],
    )
    if version == 1:
        tf.raw_ops.Save(filename=str(path), tensor_names=names, data=values)
    else:
        tf.raw_ops.SaveV2(
            prefix=str(path), tensor_names=names, shape_and_slices=[""] * len(names), tensors=values
        )
        path.with_name(f"{path.name}.meta").write_bytes(b"\n")
    return path


def picture(seed, size=299):
    """Blocks around one random colour, so that the tiny models tell pictures apart."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, 3) + random.integers(-40, 40, (8, 8, 3))
    index = np.arange(size) * 8 // size
    return np.clip(blocks[index][:, index], 0, 255).astype(np.uint8)


if __name__ == "__main__":
    from danaa.cli.main import main

    ARCHITECTURES["tiny"] = ARCHITECTURE
    MODELS.update(TINY_MODELS)
    sys.exit(main())

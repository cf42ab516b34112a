"""The fast forms of a network give the plain form's layers and gradients."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.cost import cost_of
from danaa.attacks.graphs import Program
from danaa.attacks.ops import from_pixels, gradients
from danaa.nets.architectures import ARCHITECTURES
from danaa.nets.fast.conv_gradient import OVERRIDE
from danaa.nets.fast.rewrites import rewritten
from danaa.nets.slim_network import SlimNetwork, trace

from tests.conftest import ROOT
from tests.tiny import ARCHITECTURE, picture, weights_of

EARLY_LAYERS = {
    "inception_v4": "Mixed_5b",
    "inception_resnet_v2": "block35_1",
    "resnet_v2_50": "block1",
}


def layer_and_gradient(name, size, for_xla=False):
    architecture = ARCHITECTURES[name]
    blueprint = trace(architecture, size=size)
    network = SlimNetwork(blueprint, weights_of(architecture), for_xla)

    def both(pixels):
        images = from_pixels(pixels)
        (features,) = network.outputs(images, [network.resolve(EARLY_LAYERS[name])])
        return [features, *gradients(tf.square(features), images)]

    return Program(both)(np.stack([picture(seed, size) for seed in range(2)]))


@pytest.mark.parametrize(
    ("name", "size"), [*((name, 75) for name in EARLY_LAYERS), ("resnet_v2_50", 76)]
)
def test_every_rewrite_keeps_the_layer_and_its_gradient(name, size, monkeypatch):
    plain = layer_and_gradient(name, size, for_xla=True)
    # In float32, where rounding cannot hide a fault.
    monkeypatch.setattr(
        "danaa.nets.blueprint.rewritten",
        lambda ops, outputs, _, for_xla: rewritten(ops, outputs, "bfloat16", for_xla),
    )
    for ours, theirs in zip(layer_and_gradient(name, size), plain, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("inception_v4", {"SplitV"}),
        ("inception_resnet_v2", {"SplitV"}),
        ("resnet_v2_50", {"DepthwiseConv2dNative"}),
    ],
)
def test_the_rewrites_apply_on_a_cpu_only(name, added):
    blueprint = trace(ARCHITECTURES[name], size=75)
    outputs = [blueprint.names.resolve(EARLY_LAYERS[name])]
    on_cpu, for_xla = (
        {node.op for node in rewritten(blueprint.operations(outputs), outputs, "bfloat16", xla)}
        for xla in (False, True)
    )
    assert added <= on_cpu - for_xla


@pytest.mark.slow
def test_no_sum_is_fused_into_a_convolution():
    """That kernel is not safe when two batches run at once."""
    script = (
        "from tests.nets.test_rewrites import layer_and_gradient as run; "
        "run('resnet_v2_50', 75); run('inception_resnet_v2', 75)"
    )
    kernels = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env=os.environ | {"ONEDNN_VERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    if ",convolution," not in kernels:
        pytest.skip("TensorFlow does not use oneDNN here")
    assert "post-ops:sum" not in kernels


def test_layers_within_a_merged_convolution_can_be_asked_for():
    architecture = ARCHITECTURES["inception_v4"]
    network = SlimNetwork(trace(architecture, "bfloat16", 75), weights_of(architecture))
    branch = "Mixed_5b/Branch_1/Conv2d_0a_1x1"
    shifted, activated, joined = (
        network.resolve(name) for name in (f"{branch}/BatchNorm", branch, "Mixed_5b")
    )

    def run(*names):
        program = Program(lambda pixels: network.outputs(from_pixels(pixels), names))
        return program(picture(0, 75)[None])[0].astype("f")

    for name in (shifted, activated):
        assert np.allclose(run(name, joined), run(name), rtol=2**-6, atol=2**-6)


def test_moving_a_pool_changes_no_layer():
    network = SlimNetwork(trace(ARCHITECTURE, "bfloat16"), weights_of(ARCHITECTURE))
    joined, pool = (network.resolve(name) for name in ("Mixed_2", "AvgPool_0a_3x3"))

    def run(*names):
        return Program(lambda pixels: network.outputs(from_pixels(pixels), names))(picture(0)[None])

    (moved,), (in_place, pooled) = run(joined), run(joined, pool)
    assert np.allclose(moved.astype("f"), in_place.astype("f"), rtol=2**-6, atol=2**-6)
    assert not np.array_equal(moved, in_place)
    assert np.array_equal(pooled, run(pool)[0])


@pytest.mark.parametrize(
    ("grid", "kernel", "stride", "is_tiled"),
    [
        ((17, 12), (7, 1), 1, True),
        ((11, 17), (1, 7), 1, True),
        ((36, 13), (7, 1), 1, True),
        ((34, 34), (1, 7), 2, False),
    ],
)
def test_winograd_gives_a_convolutions_gradient_and_its_cost(grid, kernel, stride, is_tiled):
    random = np.random.default_rng(0)
    weights = random.normal(size=(*kernel, 96, 100)).astype("f")
    images = random.normal(size=(3, *grid, 96)).astype("f")

    def run(overrides):
        def gradient(images):
            with images.graph.gradient_override_map(overrides):
                result = tf.nn.conv2d(images, weights, stride, "SAME")
            return gradients(tf.square(result), images)

        traced = (program := Program(gradient)).traced(images)
        return program(images)[0], cost_of([traced]), {op.type for op in traced.graph.operations}

    (direct, cost, _), (ours, counted, types) = run({}), run(OVERRIDE)
    assert counted == cost and ("Conv2DBackpropInput" not in types) == is_tiled
    assert np.linalg.norm(ours - direct) < 1e-4 * np.linalg.norm(direct)

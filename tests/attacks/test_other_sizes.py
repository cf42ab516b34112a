"""What `best` asks of a source: other sizes of image, a deeper layer and weakened ReLUs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program
from danaa.attacks.layers import with_a_deeper_layer
from danaa.attacks.ops import from_pixels, gradients
from danaa.attacks.registry import make_attack
from danaa.attacks.source import Source
from danaa.nets.interface import Layer
from danaa.nets.slim_network import SlimNetwork, trace

from tests.attacks.plain import Net
from tests.attacks.running import batch, program_of
from tests.tiny import ARCHITECTURE, picture, weights_of


def test_a_resized_source_is_the_network_built_at_that_size():
    usual, small = (
        Source(SlimNetwork(trace(ARCHITECTURE, size=size), weights_of(ARCHITECTURE)), [layer])
        for size, layer in ((299, ARCHITECTURE.default_layer), (152, ARCHITECTURE.default_layer))
    )
    resized = usual.resized(0.5)
    assert (resized.input_shape, resized.feature_shape) == ((152, 152, 3), small.feature_shape)
    both = Program(lambda pixels: [each.features(from_pixels(pixels)) for each in (resized, small)])
    assert np.array_equal(*both(picture(0, 152)[None]))
    assert replace(usual, layers=[usual.model.logits]).resized(0.5).input_shape == (299, 299, 3)


@pytest.mark.parametrize("layout", ["tokens", "flat"])
def test_a_source_that_holds_its_size_is_attacked_at_that_size(layout):
    def made(**sizes):
        attack = make_attack("MBFA", {"ens": 1, "num_iter": 3, "eta": 2, **sizes})
        return program_of(attack, [Net(layout=layout)])(*batch())[0]

    assert np.array_equal(made(), made(smallest=1, largest=1)) and np.any(made() != batch()[0])


def test_weakened_relus_favour_the_shortcut():
    def outputs(x, names):
        return [tf.reduce_sum(tf.nn.relu(x + tf.nn.relu(tf.nn.relu(x))), [1, 2])]

    source = Source(SimpleNamespace(input_shape=(1, 1, 1), logits="z", outputs=outputs))
    for share, expected in (1, 2), (0.5, 1.25):
        weakened = replace(source, relu_share=share)
        slope = Program(lambda x, each=weakened: gradients(each.logits(x), x))
        assert slope(np.ones([1, 1, 1, 1], np.float32))[0] == expected


def test_the_second_layer_is_a_whole_block_halfway_through_the_next_stage():
    layers = {}
    for stage, blocks in (1, 3), (2, 4), (3, 6), (4, 3):
        names = [f"layer{stage}.{block}{part}" for block in range(blocks) for part in (".act", "")]
        layers |= dict.fromkeys([*names, f"layer{stage}"], Layer((stage, stage, 8), (stage, stage)))
    model = SimpleNamespace(layers=layers, default_layer="layer2")
    assert with_a_deeper_layer(model) == ["layer2", "layer3.2"]
    model.layers = {"layer2": layers["layer2"]}
    assert with_a_deeper_layer(model) == ["layer2"]

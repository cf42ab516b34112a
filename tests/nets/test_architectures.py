import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program
from danaa.attacks.ops import from_pixels
from danaa.nets.architectures import ARCHITECTURES
from danaa.nets.interface import Layer
from danaa.nets.layer_names import LayerError
from danaa.nets.slim_network import SlimNetwork, trace

from danaa.inputs.images import BUNDLED_PHOTOS, read_image
from tests.conftest import ROOT, read_json
from tests.tiny import weights_of

DATA = ROOT / "tests" / "data"


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_outputs_match_the_official_definition(name):
    expected = read_json(DATA / "architectures" / f"{name}.json")
    blueprint = trace(ARCHITECTURES[name])
    network = SlimNetwork(blueprint, weights_of(ARCHITECTURES[name]))
    program = Program(
        lambda pixels: network.outputs(from_pixels(pixels), [blueprint.logits, *expected["ops"]])
    )
    logits, *layers = program(read_image(BUNDLED_PHOTOS / "cat.png")[None])

    assert np.linalg.norm(logits[0] - expected["logits"]) < 1e-4 * np.linalg.norm(
        expected["logits"]
    )
    assert network.default_layer in expected["ops"]
    for (op, facts), values in zip(expected["ops"].items(), layers, strict=True):
        assert blueprint.names.resolve(op) == op
        assert list(values.shape[1:]) == facts["shape"], op
        assert network.layers[op] == Layer(values.shape[1:], values.shape[1:3])
        assert values.std(dtype=float) == pytest.approx(facts["std"], rel=1e-4), op
        assert values.mean(dtype=float) == pytest.approx(facts["mean"], abs=1e-4 * facts["std"]), op


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_variables_are_the_official_ones_in_order(name):
    rows = [
        line.split("\t")
        for line in (DATA / "variables" / f"{name}.variables.tsv").read_text().splitlines()[1:]
    ]
    expected = [
        (name, tuple(map(int, shape.split("x")))) for name, shape in rows if "AuxLogits" not in name
    ]
    assert list(trace(ARCHITECTURES[name]).variables.items()) == expected


@pytest.mark.parametrize(
    ("model", "short", "full"),
    [
        ("inception_v3", "Mixed_5b", "InceptionV3/InceptionV3/Mixed_5b/concat"),
        ("inception_v3", "Mixed_5b/concat", "InceptionV3/InceptionV3/Mixed_5b/concat"),
        (
            "inception_v3",
            "InceptionV3/Mixed_5b/concat:0",
            "InceptionV3/InceptionV3/Mixed_5b/concat",
        ),
        ("inception_v3", "Mixed_7b", "InceptionV3/InceptionV3/Mixed_7b/concat"),
        ("inception_v4", "Conv2d_1a_3x3", "InceptionV4/InceptionV4/Conv2d_1a_3x3/Relu"),
        (
            "inception_resnet_v2",
            "Conv2d_4a_3x3",
            "InceptionResnetV2/InceptionResnetV2/Conv2d_4a_3x3/Relu",
        ),
        (
            "inception_resnet_v2",
            "block17_1",
            "InceptionResnetV2/InceptionResnetV2/Repeat_1/block17_1/Relu",
        ),
        ("resnet_v2_152", "block2/unit_8", "resnet_v2_152/block2/unit_8/bottleneck_v2/add"),
        ("resnet_v2_50", "block2", "resnet_v2_50/block2/unit_4/bottleneck_v2/add"),
    ],
)
def test_short_layer_names(model, short, full):
    assert trace(ARCHITECTURES[model]).names.resolve(short) == full


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_listed_short_name_leads_back_to_its_layer(name):
    blueprint = trace(ARCHITECTURES[name])
    assert [
        blueprint.names.resolve(blueprint.names.shorten(op)) for op in blueprint.layers
    ] == list(blueprint.layers)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_endpoints_are_the_layers_of_those_names(name):
    blueprint = trace(ARCHITECTURES[name])
    assert ARCHITECTURES[name].default_layer in blueprint.endpoints.values()
    for endpoint, op in blueprint.endpoints.items():
        assert blueprint.names.resolve(endpoint.removeprefix(f"{name}/")) == op


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("concat", "fits 15 layers"),
        ("Branch_0", "fits"),
        ("Mixed_5z", "nearest: Mixed_5"),
        ("Conv2d_1a_3x3/Conv2D", "no layer"),
    ],
)
def test_unclear_layer_names_are_refused(name, message):
    with pytest.raises(LayerError, match=message):
        trace(ARCHITECTURES["inception_v3"]).names.resolve(name)


def test_the_network_stops_at_its_layer_and_keeps_the_op_names():
    architecture = ARCHITECTURES["inception_v3"]
    network = SlimNetwork(trace(architecture), weights_of(architecture))
    features = tf.function(lambda x: network.outputs(x, [network.default_layer]), autograph=False)
    traced = features.get_concrete_function(tf.TensorSpec([1, 299, 299, 3]))
    names = [op.name for op in traced.graph.get_operations()]
    assert architecture.default_layer in names
    assert not any("Mixed_5c" in name for name in names)

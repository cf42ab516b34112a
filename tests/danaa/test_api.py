import keras
import numpy as np
import pytest

import danaa
from danaa import InputError
from tests.conftest import pixels_of

QUICK = {"ens": 2, "num_iter": 2}


def test_arrays_give_what_the_command_gives(attack, dataset, pictures):
    attack("--batch_size", 4).ok()
    images, names = danaa.read_images(dataset)
    result = danaa.attack(
        images,
        pictures[1] - 1,
        model="tiny",
        names=names,
        precision="float32",
        batch_size=4,
        **QUICK,
    )
    assert np.array_equal(result.images, [pixels_of(f"adv/{name}.png") for name in names])
    assert np.array_equal(result.labels, pictures[1])
    scores = danaa.verify(result, models=["tiny", "adv_tiny"])
    from_files = danaa.verify_folder("adv", models="tiny")["runs"][0]["scores"][0]
    assert from_files.items() <= scores["tiny"].items()
    assert scores["tiny"]["white_box"] and not scores["adv_tiny"]["white_box"]


def test_attribution_maps_and_path(tiny_models, pictures):
    found = danaa.attribute(pictures[0][:3], model="tiny", ens=5, scale=0, precision="float32")
    assert found.neurons.shape == (3, 29, 29, 16) and found.maps.shape == (3, 29, 29)
    assert (np.diff(found.probabilities) < 0).all() and found.probabilities.shape == (3, 5)
    with pytest.raises(ValueError, match="attributes nothing"):
        danaa.attribute(pictures[0][:1], model="tiny", attack_method="MIM")


def keras_model(low=-1, high=1, activation=None, sequential=False):
    """The same function of the picture, whatever range it is declared to take."""
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Rescaling(2 / (high - low), -1 - 2 * low / (high - low)),
        keras.layers.Conv2D(6, 3, activation="tanh", name="middle"),
        keras.layers.Dropout(0.5),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation=activation),
    ]
    net = inputs = keras.Input((16, 16, 3))
    if sequential:
        return keras.Sequential([inputs, *layers])
    for layer in layers:
        net = layer(net)
    return keras.Model(inputs, net)


IMAGES = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)


def test_a_keras_source_in_any_declared_range():
    model = keras_model()
    labels = np.argmax(model(IMAGES / 127.5 - 1), 1)
    result = danaa.attack(
        IMAGES, labels, model=model, layer_name="middle", input_range=(-1, 1), **QUICK
    )
    twin = danaa.attack(
        IMAGES,
        labels,
        model=keras_model(0, 255, sequential=True),
        layer_name="middle",
        input_range=(0, 255),
        **QUICK,
    )
    assert np.mean(result.images == twin.images) > 0.99
    scores = danaa.verify(
        result, models=[model, lambda batch: model(batch / 127.5 - 1)], input_range=(-1, 1)
    )
    assert [
        (score["clean_accuracy"]["percent"], score["success_rate"]["percent"], score["white_box"])
        for score in scores.values()
    ] == [(100, 100, True), (100, 100, True)]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ({}, {"layer_name": "middle"}, "declare the input_range"),
        ({}, {"layer_name": "midle", "input_range": (0, 1)}, "nearest: middle"),
    ],
)
def test_unfit_keras_sources(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        danaa.attack(IMAGES, model=keras_model(**model), **arguments)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES / 255, None, "not float64"),
        (IMAGES.astype(np.float32), None, "not float32"),
        (IMAGES // 128, None, "no value is above 1"),
        (IMAGES.transpose(0, 3, 1, 2), None, "move the channels last"),
        (IMAGES[0], None, r"image\[None\]"),
        (IMAGES[:0], None, "empty"),
        (IMAGES[..., :1], None, "one image is"),
        ("photos", None, "not str"),
        (IMAGES, [1, 2], "4 integers"),
        (IMAGES, np.eye(4), "4 integers"),
    ],
)
def test_wrong_arrays_are_refused(images, labels, message):
    with pytest.raises(InputError, match=message):
        danaa.attack(images, labels)
    with pytest.raises(InputError, match=message):
        danaa.verify(images, IMAGES, labels)


def test_names_with_two_extensions_and_a_range_that_nothing_uses(tiny_models, pictures):
    result = danaa.attack(
        pictures[0][:1], pictures[1][:1], model="tiny", names=["1.JPEG.png"], label_base=1, **QUICK
    )
    assert danaa.verify(result, models="tiny")["tiny"]["clean_accuracy"]["percent"] == 100
    with pytest.raises(InputError, match="input_range is for Keras"):
        danaa.verify(result, models=[len], input_range=(0, 1))

"""A SavedModel as a network gives the saved function's own logits and gradients."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf
from danaa.nets.interface import Layer, NetworkError
from danaa.nets.saved_network import SavedNetwork, UnknownSizeError
from keras import layers

from tests.nets.test_keras_network import (
    IMAGES,
    SHAPE,
    assert_close,
    backbone,
    chain,
    op_types,
    own_gradient,
    rounded,
    run,
    saturating,
)


class Classifier(tf.Module):
    def __init__(self, seed=0, keep=tf.Variable):
        random = np.random.default_rng(seed)
        self.kernel = keep(random.normal(size=(3, 3, 3, 4)).astype("float32"))
        self.dense = keep(random.normal(size=(4, 5)).astype("float32"))

    def trunk(self, images):
        return tf.nn.relu(tf.nn.conv2d(images, self.kernel, 1, "VALID"))

    def head(self, features):
        pooled = tf.reduce_mean(features, [1, 2])
        return tf.reshape(pooled, [features.shape[0] or -1, 4]) @ self.dense

    def __call__(self, images):
        return self.head(self.trunk(images))


def saved(module, function=None, shape=(None, *SHAPE), dtype="float32"):
    traced = tf.function(function or module.__call__, autograph=False)
    signature = traced.get_concrete_function(tf.TensorSpec(shape, dtype))
    tf.saved_model.save(module, "saved", signatures=signature)
    return tf.saved_model.load("saved")


def test_an_exported_keras_model():
    keras.utils.set_random_seed(0)
    trunk = backbone()
    plain = chain(trunk, layers.Flatten(), saturating())
    chain(plain, layers.Softmax()).export("saved", verbose=False)
    network = SavedNetwork(tf.saved_model.load("saved"), (-1, 1))
    gc.collect()
    logits, features, by_layer, by_image = run(network)
    assert_close(logits, plain(IMAGES))
    assert_close(by_image, own_gradient(plain))
    assert_close(features, chain(*trunk.layers[:2])(IMAGES))
    assert_close(run(network, jit_compile=True)[2], by_layer)
    assert network.shorten(network.default_layer) == "block1"
    assert network.layers[network.resolve("block2/inner")] == Layer((6, 10, 4), (6, 10))
    assert op_types(network, [network.default_layer]).count("Conv2D") == 2


@pytest.mark.parametrize("batch_size", [None, 1, 2, 8])
def test_any_batch_size(batch_size):
    module = Classifier()
    loaded = saved(module, lambda images: tf.nn.softmax(module(images)), (batch_size, *SHAPE))
    network = SavedNetwork(loaded, (-1, 1))
    logits, features, by_layer, by_image = run(network, "Relu")
    assert network.batch_size == batch_size and network.has_gradient
    assert_close(logits, module(IMAGES))
    assert_close(features, module.trunk(IMAGES))
    assert_close(by_layer, own_gradient(module.head, tf.constant(features)))
    assert_close(by_image, own_gradient(module))


def test_a_model_with_no_size_and_a_custom_gradient():
    module = Classifier()
    loaded = saved(module, lambda images: module(rounded(images)), (None, None, None, 3))
    with pytest.raises(UnknownSizeError):
        SavedNetwork(loaded, (-1, 1))
    network = SavedNetwork(loaded, (-1, 1), SHAPE[:2])
    assert network.layers == {"Relu": Layer((6, 10, 4), (6, 10))}
    assert_close(run(network)[3], own_gradient(lambda images: module(rounded(images))))


@pytest.mark.parametrize(
    ("dtype", "step", "reason"),
    [
        ("uint8", lambda images: tf.cast(images, "float32"), "uint8"),
        ("float32", tf.round, "no gradient reaches"),
        ("float32", lambda images: tf.image.adjust_hue(images, 0.1), "AdjustHue"),
    ],
)
def test_a_model_with_no_gradient_still_scores(dtype, step, reason):
    module = Classifier()
    loaded = saved(module, lambda images: module(step(images)), dtype=dtype)
    network = SavedNetwork(loaded, (0, 255))
    pixels = tf.round((IMAGES + 1) * 127.5)
    (logits,) = tf.function(network.outputs)(pixels / 127.5 - 1, [network.logits])
    assert_close(logits, module(step(pixels)))
    assert not network.has_gradient and reason in network.why_no_gradient


@pytest.mark.parametrize("keep", [tf.Variable, tf.constant])
def test_weights_tell_models_apart(keep):
    first, again, other = (
        [each.tobytes() for each in SavedNetwork(saved(Classifier(seed, keep)), (0, 1)).weights()]
        for seed in (0, 0, 1)
    )
    assert first == again != other


def test_refusals():
    module = Classifier()
    with pytest.raises(NetworkError, match="2 outputs"):
        SavedNetwork(saved(module, lambda images: (module(images), images)), (0, 1))
    with pytest.raises(NetworkError, match="must take pixels"):
        SavedNetwork(saved(module, lambda text: tf.strings.length(text), [None], "string"), (0, 1))
    tf.saved_model.save(module, "bare")
    with pytest.raises(NetworkError, match="serving_default"):
        SavedNetwork(tf.saved_model.load("bare"), (0, 1))

"""A Keras model as a network gives the model's own layers, logits and gradients."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from danaa.nets.interface import Layer, NetworkError
from danaa.nets.keras_network import KerasNetwork
from danaa.nets.saved_network import UnknownSizeError
from keras import layers, ops
from tensorflow.python.eager.context import collect_graphs
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

SHAPE = (8, 12, 3)
IMAGES = tf.constant(np.random.default_rng(1).uniform(-1, 1, (5, *SHAPE)), tf.float32)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def chain(*steps, shape=SHAPE, **options):
    net = inputs = keras.Input(shape, **options)
    for step in steps:
        net = step(net)
    return keras.Model(inputs, net)


def small(*head, **options):
    convolution = layers.Conv2D(4, 3, activation="tanh", name="middle")
    return chain(convolution, layers.Flatten(), *head, **options)


def run(network, layer=None, images=IMAGES, **options):
    """The logits, the layer, and the first logit's gradient by the layer and by the images."""

    def both(images):
        names = [network.logits, network.resolve(layer or network.default_layer)]
        logits, features = network.outputs(images, names)
        return logits, features, *tf.gradients(logits[:, 0], [features, images])

    return [np.asarray(each, np.float32) for each in tf.function(both, **options)(images)]


def own_gradient(model, images=IMAGES):
    with tf.GradientTape() as tape:
        tape.watch(images)
        first = model(images)[:, 0]
    return tape.gradient(first, images)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


def op_types(network, names):
    traced = tf.function(lambda images: network.outputs(images, names))
    return [op.type for op in traced.get_concrete_function(IMAGES).graph.get_operations()]


class Residual(keras.Layer):
    def build(self, shape):
        self.inner = layers.Conv2D(shape[-1], 3, padding="same", name="inner")
        self.inner.build(shape)

    def call(self, net):
        return ops.silu(net + self.inner(net))


def backbone():
    stem = layers.Conv2D(4, 3, activation="relu", name="stem")
    blocks = [Residual(name=f"block{number}") for number in range(1, 6)]
    return keras.Sequential([keras.Input(SHAPE), stem, *blocks], name="backbone")


class Subclassed(keras.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps = list(steps)

    def call(self, net):
        for step in self.steps:
            net = step(net)
        return net


@pytest.mark.parametrize("kind", [chain, Subclassed, lambda *steps: keras.Sequential(steps)])
def test_nested_layers_are_the_tensors_that_the_logits_come_from(kind):
    trunk, head = backbone(), [layers.GlobalAveragePooling2D(), layers.Dense(5)]
    model = kind(layers.RandomFlip(), trunk, layers.Dropout(0.5), *head)
    network = KerasNetwork(model, (-1, 1), SHAPE[:2])
    logits, features, by_layer, by_image = run(network, "block2")

    assert_close(logits, model(IMAGES, training=False))
    assert_close(by_image, own_gradient(lambda images: model(images, training=False)))
    assert_close(features, Subclassed(*trunk.layers[:3])(IMAGES))
    assert_close(
        by_layer, own_gradient(Subclassed(*trunk.layers[3:], *head), tf.constant(features))
    )
    assert network.layers["backbone/block2/inner"] == Layer((6, 10, 4), (6, 10))
    assert (network.classes, network.input_shape, network.has_gradient) == (5, SHAPE, True)
    assert network.default_layer == "backbone/block1"
    assert network.activation_bytes == 4 * (8 * 12 * 3 + 5 * 6 * 10 * 4 + 4)
    assert op_types(network, ["backbone/block1"]).count("Conv2D") == 2


def test_names():
    shared = layers.Conv2D(4, 1, name="shared")
    steps = backbone(), layers.ReLU(name="stem"), shared, shared, layers.Flatten(), layers.Dense(3)
    network = KerasNetwork(chain(*steps), (0, 1))
    assert network.resolve("stem") == "stem"
    assert network.resolve("block3/inner") == "backbone/block3/inner"
    assert network.shorten("backbone/block3/inner") == "block3/inner"
    assert network.shorten("backbone/stem") == "backbone/stem"
    assert_close(run(network, "shared#2")[1], shared(run(network, "shared#1")[1]))
    for name, message in {
        "inner": "fits 5 layers",
        "blok3": "nearest: block3",
        "shared": "nearest: shared#., shared#.",
    }.items():
        with pytest.raises(NetworkError, match=message):
            network.resolve(name)


def test_training_mode_is_off_even_if_the_model_asks_for_it():
    norm, dropout = layers.BatchNormalization(), layers.Dropout(0.5)
    model = small(lambda net: dropout(norm(net, training=True), training=True), layers.Dense(3))
    before, call = model.get_weights(), keras.Layer.__call__
    network = KerasNetwork(model, (0, 255))
    plain = Subclassed(*model.layers[1:])
    assert_close(run(network)[0], plain((IMAGES + 1) * 127.5))
    np.testing.assert_equal(network.weights(), before)
    assert keras.Layer.__call__ is call


def saturating(activation=None):
    return layers.Dense(5, activation, kernel_initializer=keras.initializers.RandomNormal(0, 50, 1))


HEADS = {
    "activation": lambda: [saturating("softmax")],
    "nested": lambda: [keras.Sequential([saturating(), layers.Activation("softmax")])],
    "reshaped": lambda: [
        saturating(),
        layers.Reshape((5, 1, 1)),
        layers.Softmax(axis=1),
        layers.Flatten(),
        lambda net: ops.cast(net, "float64"),
    ],
    "log_softmax": lambda: [saturating("log_softmax")],
    "log of softmax": lambda: [saturating(), ops.softmax, ops.log],
    "twice": lambda: [saturating("softmax"), layers.Softmax()],
    "sigmoids": lambda: [saturating("sigmoid")],
}


@pytest.mark.parametrize("head", HEADS)
def test_a_final_softmax_is_taken_off(head):
    model, plain = small(*HEADS[head]()), small(saturating())
    plain.set_weights(model.get_weights())
    before = model(IMAGES)
    network = KerasNetwork(model, (-1, 1))
    logits, _, _, by_image = run(network)
    assert np.ptp(logits, axis=1).min() > 200 and network.has_gradient
    assert_close(logits, plain(IMAGES))
    assert_close(by_image, own_gradient(plain))
    np.testing.assert_array_equal(model(IMAGES), before)


def test_one_sigmoid_gives_two_classes():
    model = small(layers.Dense(1, "sigmoid"))
    network = KerasNetwork(model, (-1, 1))
    logits, _, by_layer, _ = run(network)
    assert_close(tf.nn.softmax(logits)[:, 1:], model(IMAGES))
    assert network.classes == 2 and by_layer.any()


@pytest.mark.parametrize(
    "head",
    [
        lambda net: ops.exp(net) / ops.sum(ops.exp(net), 1, keepdims=True),
        lambda net: (ops.softmax(net) + ops.softmax(2 * net)) / 2,
        lambda net: 100 * ops.softmax(net),
        lambda net: ops.log(ops.exp(net) / ops.sum(ops.exp(net), 1, keepdims=True)),
    ],
)
def test_other_probabilities_are_only_for_scoring(head):
    model = small(layers.Dense(5), head)
    network = KerasNetwork(model, (-1, 1))
    assert not network.has_gradient and "probabilities" in network.why_no_gradient
    np.testing.assert_array_equal(np.argsort(run(network)[0]), np.argsort(model(IMAGES)))


@pytest.mark.parametrize(
    ("model", "size", "message"),
    [
        (lambda: small(layers.Dense(1)), None, "one value for each image"),
        (lambda: small(lambda net: [net, 2 * net]), None, "2 outputs"),
        (lambda: small(shape=(3, 8, 8)), None, "channels last"),
        (lambda: small(), 8, "the model takes 8x12"),
        (lambda: chain(layers.Conv2D(2, 1)), None, r"\[images, classes\]"),
        (lambda: small(layers.Reshape((-1, 1)), lambda net: ops.softmax(net, 0)), None, "classes"),
        (lambda: small(lambda net: ops.sqrt(net - 2)), None, "NaN"),
        (lambda: len, None, "expected a Keras model"),
    ],
)
def test_refusals(model, size, message):
    with pytest.raises(NetworkError, match=message):
        KerasNetwork(model(), (0, 1), size)


def test_a_random_model_is_no_source():
    model = small(layers.Lambda(lambda x: x + tf.random.normal([240])))
    assert "random" in KerasNetwork(model, (0, 1)).why_no_gradient


def test_a_grey_subclassed_model_that_reads_its_batch_size():
    flatten = lambda net: tf.reshape(net, [net.shape[0], -1])  # noqa: E731
    model = Subclassed(layers.Conv2D(2, 3, name="first"), flatten, layers.Dense(3))
    grey = IMAGES[:, :, :8, :1]
    expected = model(grey)
    with pytest.raises(UnknownSizeError):
        KerasNetwork(model, (-1, 1))
    with pytest.raises(NetworkError, match="from low to high"):
        KerasNetwork(model, (1, 0), 8)
    network = KerasNetwork(model, (-1, 1), 8)
    assert network.input_shape == (8, 8, 1)
    assert_close(run(network, images=grey)[0], expected)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy):
    steps = layers.Conv2D(4, 3, dtype=policy), layers.Flatten(), layers.Dense(5, dtype=policy)
    network = KerasNetwork(chain(*steps, layers.Softmax()), (-1, 1))
    logits, _, by_layer, by_image = run(network)
    np.testing.assert_allclose(logits, np.asarray(chain(*steps)(IMAGES), "float32"), atol=0.05)
    assert by_layer.any() and by_image.any()


@tf.custom_gradient
def rounded(net):
    return tf.round(net), lambda gradient: gradient * tf.cos(net)


@pytest.mark.parametrize(
    ("steps", "thread_safe"),
    [
        (lambda: [layers.Lambda(rounded)], True),
        (lambda: [layers.Conv2D(6, 3, groups=3)], True),
        (lambda: [layers.Lambda(tf.function(tf.nn.silu))], True),
        (lambda: [layers.Reshape((8, 36)), layers.SimpleRNN(4)], False),
    ],
)
def test_gradients_of_unusual_ops(steps, thread_safe):
    model = chain(*steps(), layers.Flatten(), layers.Dense(3))
    network = KerasNetwork(model, (-1, 1))
    assert_close(run(network)[3], own_gradient(model))
    assert (network.has_gradient, network.thread_safe) == (True, thread_safe)


def test_grids_of_tokens():
    inputs = keras.Input(SHAPE)
    grid = layers.Conv2D(6, 4, 4, name="grid")(inputs)
    patches = layers.Reshape((6, 6), name="patches")(grid)
    extra = ops.ones_like(patches[:, :1])
    tokens = layers.Concatenate(1, name="class_first")([extra, patches])
    attended = layers.MultiHeadAttention(2, 3)(tokens, tokens)
    ends = [
        layers.Add(name="block")([tokens, attended]),
        layers.Conv1D(2, 1, name="mixed")(tokens),
        layers.Concatenate(1, name="class_last")([patches, extra]),
        layers.Permute((2, 1), name="turned")(patches),
        layers.Permute((3, 1, 2), name="channels_first")(grid),
        layers.Reshape((6, 2, 3), name="heads")(patches),
        layers.Dense(2, name="pointwise")(grid),
        layers.ZeroPadding2D(name="padded")(grid),
        layers.UpSampling2D(name="doubled")(grid),
    ]
    joined = layers.Concatenate()([layers.Flatten()(end) for end in ends])
    found = KerasNetwork(keras.Model(inputs, layers.Dense(3)(joined)), (0, 1)).layers
    expected = dict.fromkeys(
        ["grid", "pointwise", "patches", "class_first", "block", "mixed"], (2, 3)
    )
    expected |= dict.fromkeys(["class_last", "turned", "channels_first", "heads"])
    expected |= {"padded": (4, 5), "doubled": (4, 6)}
    assert {name: found[name].grid for name in expected} == expected


def test_in_a_loop_under_xla_and_from_two_threads():
    model = chain(backbone(), layers.Flatten(), layers.Dense(3))
    network = KerasNetwork(model, (-1, 1))

    def step(images):
        (logits,) = network.outputs(images, [network.logits])
        return [images + tf.gradients(logits[:, 0], images)[0]]

    def loop(images):
        return tf.while_loop(lambda _: True, step, [images], maximum_iterations=2)[0]

    once = IMAGES + own_gradient(model)
    for xla in (False, True):
        assert_close(tf.function(loop, jit_compile=xla)(IMAGES), once + own_gradient(model, once))
    scores = tf.function(lambda images: network.outputs(images, [network.logits])[0])
    batches = [IMAGES * scale for scale in np.linspace(-1, 1, 200)]
    alone = list(map(scores, batches))
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(scores, batches)), alone)


@pytest.mark.skipif(not IsMklEnabled(), reason="needs oneDNN")
def test_no_sum_is_fused_into_a_convolution():
    """That kernel is not thread-safe, but the race is too rare to catch by running it."""
    model = chain(backbone(), layers.Flatten(), layers.Dense(3))
    network = KerasNetwork(model, (-1, 1))

    def fuses_a_sum(function):
        with tf.device("CPU"), collect_graphs(optimized=True) as graphs:
            tf.function(function, autograph=False)(IMAGES)
        nodes = (node for graph in graphs for node in graph.node)
        return any(b"Add" in node.attr["fused_ops"].list.s for node in nodes)

    assert fuses_a_sum(lambda images: model(images))
    assert not fuses_a_sum(lambda images: network.outputs(images, [network.logits]))


@pytest.mark.slow
def test_a_backbone_from_keras_applications():
    trunk = keras.applications.ResNet50(include_top=False, weights=None, input_shape=(32, 32, 3))
    dense = layers.Dense(7, "softmax")
    network = KerasNetwork(keras.Sequential([trunk, layers.Flatten(), dense]), (-1, 1))
    images = tf.image.resize(IMAGES, (32, 32))
    logits, features, by_layer, _ = run(network, images=images)
    assert network.default_layer == "resnet50/conv3_block1_out" and by_layer.any()
    assert_close(
        features, keras.Model(trunk.input, trunk.get_layer("conv3_block1_out").output)(images)
    )
    assert_close(logits, trunk(images)[:, 0, 0] @ dense.kernel + dense.bias)

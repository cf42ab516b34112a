from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.cost import Cost, UncountableError, cost_of, whole_pass
from danaa.attacks.graphs import Program, repeat
from danaa.attacks.loop import weigh
from danaa.attacks.registry import make_attack
from danaa.attacks.source import Source
from danaa.nets.architectures import ARCHITECTURES
from danaa.nets.slim_network import SlimNetwork, trace

from tests.attacks.plain import Net
from tests.attacks.running import SMALL, batch, program, program_of, sources
from tests.attacks.test_own_attacks import Drift, own
from tests.tiny import weights_of

CONV = 2 * (10 * 10 * 4) * (3 * 3 * 3)  # to the layer, or back from it
HEAD = 2 * 400 * 5  # from the layer to the logits, or back
WHOLE = CONV + HEAD


def about(passes, operations):
    return Cost(passes, pytest.approx(operations / 1e9, rel=1e-9, abs=0))


@pytest.mark.parametrize(
    ("name", "passes", "operations"),
    [  # with 3 points and 5 steps
        ("MIM", 1 + 5, WHOLE + 5 * 2 * WHOLE),
        ("NRDM", 1 + 5, CONV + 5 * 2 * CONV),
        ("FDA-DI", 5 * 2, 5 * 3 * CONV),
        ("FIA", 3 + 5, 3 * (WHOLE + HEAD) + 5 * 2 * CONV),
        ("DANAA-PD-TI-AW", 3 + 5, 3 * 2 * WHOLE + 5 * 2 * CONV),
        ("BFA", 4 + 5, 4 * (2 * WHOLE + HEAD) + 5 * 2 * CONV),
    ],
)
def test_built_in_attacks_cost_what_is_worked_out_by_hand(name, passes, operations):
    assert cost_of([program(name).traced(*batch())]) == about(passes, operations)


def test_views_within_steps_and_every_source_are_counted_under_xla():
    pixels, labels, keys = batch(count=2)
    run = program_of(own(Drift, views=7), [Net(0), Net(1)], xla=True)
    traced = run.traced(pixels, np.tile(labels, 2), keys)
    assert cost_of([traced]) == about(2 * (1 + 5 * 7), 2 * (CONV + 5 * 7 * 2 * CONV))


def test_shared_weights_leave_the_cost_as_it_is():
    attack = make_attack("OBFA", SMALL)
    weighing = Program(partial(weigh, attack, sources(attack))).traced(*batch())
    steps = program_of(attack).traced(*batch(), np.zeros((3, 10, 10, 4), np.float32))
    assert cost_of([weighing, steps]) == about(4 + 5, 4 * 2 * WHOLE + 5 * 2 * CONV)


def test_a_whole_pass_goes_to_the_logits_and_back():
    assert whole_pass(Source(Net())) == about(1, 2 * WHOLE)


def counted(function):
    return cost_of([Program(lambda x: [function(x)]).traced(np.ones((2, 6, 6, 4), np.float32))])


def square(x):
    """6 x 6 results of 4 products each, for each of 6 rows."""
    return tf.matmul(x, x, transpose_b=True)


def mix(x):
    return x @ tf.ones([4, 4])


def with_gradient(function):
    return lambda x: tf.gradients(function(x) ** 2, x)[0]


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (with_gradient(square), 3 * 6 * 36 * 4),
        (lambda x: tf.matmul(x, x, transpose_a=True), 6 * 16 * 6),
        (with_gradient(lambda x: tf.einsum("...c,cd->...d", x, tf.ones([4, 5]))), 2 * 36 * 20),
        (with_gradient(lambda x: tf.nn.conv2d(x, tf.ones([3, 3, 4, 5]), 2, "SAME")), 2 * 45 * 36),
        (lambda x: tf.nn.conv2d(x, tf.ones([3, 3, 2, 6]), 1, "VALID"), 16 * 6 * 18),
        (
            with_gradient(
                lambda x: tf.nn.depthwise_conv2d(x, tf.ones([3, 3, 4, 2]), [1] * 4, "SAME")
            ),
            2 * 36 * 8 * 9,
        ),
        (lambda x: [square(x), mix(x)][1], 36 * 16),
        (lambda x: tf.function(lambda a, b: [square(a), mix(b)])(mix(x), x)[1], 36 * 16),
        (with_gradient(tf.function(mix)), 2 * 36 * 16),
        (lambda x: tf.map_fn(mix, x), 36 * 16),
        (
            lambda x: tf.while_loop(lambda i, _: i < 8, lambda i, y: (i + 3, mix(y)), [1, x])[1],
            3 * 576,
        ),
        (lambda x: repeat(5, lambda _, y: repeat(3, lambda _, z: [mix(z)], [y]), [x])[0], 15 * 576),
        (lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: x, lambda: -x), 0),
    ],
)
def test_each_kind_of_product_call_and_loop(function, products):
    assert counted(function) == about(0, 2 * products)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: tf.while_loop(lambda y: tf.reduce_max(y) < 9, lambda y: [mix(y)], [x])[0],
            "data",
        ),
        (lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: mix(x), lambda: x), "data"),
        (lambda x: tf.py_function(mix, [x], tf.float32), "inside EagerPyFunc"),
        (lambda x: mix(x[x[:, 0, 0, 0] > 0]), "not fixed"),
    ],
)
def test_work_that_cannot_be_known_is_not_guessed(function, message):
    with pytest.raises(UncountableError, match=message):
        counted(function)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "passes", "gflop"), [("DANAA", 45, 1701), ("strong", 71, 1797)])
def test_inception_v4_costs_what_the_benchmark_worked_out_by_formula(name, passes, gflop):
    blueprint = trace(ARCHITECTURES["inception_v4"])
    model = SlimNetwork(blueprint, weights_of(blueprint.architecture))
    traced = program_of(make_attack(name), [model]).traced(*batch(count=2, shape=(299, 299, 3)))
    cost = cost_of([traced])
    assert (cost.passes, round(cost.gflop)) == (passes, gflop)

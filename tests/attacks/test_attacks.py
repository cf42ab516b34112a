from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.draws import Draws, image_keys
from danaa.attacks.graphs import Program
from danaa.attacks.loop import explain, perturb, weigh
from danaa.attacks.ops import unit, unit_mean
from danaa.attacks.registry import METHODS, MODIFIERS, PAPER_MODIFIERS, make_attack
from danaa.attacks.transforms import Warp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

from tests.attacks.plain import Net, Plain
from tests.attacks.running import SMALL, batch, plain, program, quick_only, sources

PAPER_METHODS = ["MIM", "NRDM", "FDA", "FIA", "NAA", "DANAA", "BFA", "OBFA"]
NEW_MODIFIERS = [key for key in MODIFIERS if key not in PAPER_MODIFIERS]
# Every method alone, every later modifier, and the paper's methods with all its modifiers at once.
EVERY_ATTACK = [*METHODS, *NEW_MODIFIERS, *(f"{method}-PD-TI-AW" for method in PAPER_METHODS)]
SINGLE_MODIFIERS = [f"DANAA-{modifier}" for modifier in ("DI", "PI", "TI", "AW")]


@pytest.mark.parametrize(
    "name",
    [
        *quick_only(EVERY_ATTACK, *METHODS, *NEW_MODIFIERS, "DANAA-PD-TI-AW"),
        *quick_only([*SINGLE_MODIFIERS, *(f"{method}-PD" for method in PAPER_METHODS)]),
    ],
)
def test_agrees_with_the_plain_statement(name):
    inputs = batch()
    adversarial, stalled = program(name)(*inputs)
    assert np.mean(adversarial == plain(name, *inputs)) > 0.99
    assert np.mean(adversarial != inputs[0]) > 0.8
    assert not stalled.any()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BSR", {"strips": 3, "zero": -1}),
        ("DANAA-BSR", {}),
        ("NAA-SIM", {"targeted": True}),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("NAA-BSR", {"strips": 3}),
                ("BFA-SIA", {}),
                ("SIA", {"operations": 7}),
                ("FIA-OPS", {}),
                ("FDA-Admix", {"zero": -1}),
                ("SI-NI-FGSM", {}),
                ("quick", {"num_iter": 2}),
                ("ILA-PGN-AW", {"base_momentum": 1}),
                ("VMI-DI-TI-FGSM", {"true_label": 1}),
                ("Logit-Margin", {"temperature": 5}),
                *((name, {"targeted": True}) for name in METHODS if METHODS[name].can_be_targeted),
            ]
        ),
    ],
    ids=str,
)
def test_parts_combine_as_their_plain_statements_do(name, options):
    options = {"num_iter": 3, **options}
    assert np.mean(program(name, **options)(*batch())[0] == plain(name, *batch(), **options)) > 0.99


@pytest.mark.parametrize("name", ["FIA", "NAA", "DANAA", "BFA"])
def test_ens_0_is_the_gradient_at_the_clean_image(name):
    assert np.mean(program(name, ens=0)(*batch())[0] == plain(name, *batch(), ens=0)) > 0.99


@pytest.mark.parametrize("name", quick_only(EVERY_ATTACK, "DANAA-PD-TI-AW"))
def test_runs_as_one_xla_program(name):
    inputs = batch()
    adversarial, stalled = program(name, xla=True)(*inputs)
    assert not stalled.any()
    assert 8 < np.abs(adversarial.astype(int) - inputs[0]).max() <= 16
    assert np.mean(adversarial == plain(name, *inputs)) > 0.99


def test_xla_draws_the_numbers_that_the_cpu_does():
    def draw(keys):
        draws = Draws(keys).at("path", 3)
        return [draws.uniform([7, 11]), draws.normal([31, 31, 3])]

    keys = image_keys(5, map(str, range(8)))
    assert keys.min() < 0 < keys.max()
    (uniform, normal), (xla_uniform, xla_normal) = (
        Program(draw, xla)(keys) for xla in (False, True)
    )
    assert np.array_equal(uniform, xla_uniform)
    assert np.allclose(normal, xla_normal, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "name", quick_only(EVERY_ATTACK, "MIM", "NRDM", "FDA-PD-TI-AW", "DANAA-PD-TI-AW")
)
@settings(max_examples=2)
@example(epsilon=0, seed=0)
@given(epsilon=st.sampled_from([2.6, 0.7, 15.5, 255]), seed=st.integers(1, 1000))
def test_budget_range_and_independence_of_batch(name, epsilon, seed):
    pixels, labels, keys = batch(seed)
    pixels[0, :3], pixels[0, 3:6] = 0, 255  # a value that wrapped round would break the budget
    run = program(name, max_epsilon=epsilon, alpha=min(epsilon + 1, 20), num_iter=1)
    adversarial = run(pixels, labels, keys)[0]
    assert adversarial.dtype == np.uint8
    change = np.abs(adversarial.astype(int) - pixels).max()
    assert change <= epsilon and (change > 0) == (epsilon >= 1)

    others = batch(seed + 1)
    for ours, theirs in zip((pixels, labels, keys), others, strict=True):
        theirs[2] = ours[0]
    assert np.mean(run(*others)[0][2] == adversarial[0]) > 0.99


@pytest.mark.parametrize(
    "method", quick_only([name for name in METHODS if METHODS[name].shares_weights], "DANAA")
)
def test_weights_from_a_attack_with_other_steps_change_no_pixel(method):
    pixels, labels, keys = batch()
    inputs, nets = (pixels, np.tile(labels, 2), keys), [Net(0), Net(1)]
    steps = {"max_epsilon": 3, "num_iter": 2, "alpha": 1, "momentum": 0.1}
    other, name = make_attack(f"{method}-DI", SMALL | steps), f"{method}-PD-TI-AW"
    assert other.weights_key == make_attack(name, SMALL).weights_key
    weights = Program(partial(weigh, other, sources(other, nets)))(*inputs)
    run = program(name, nets)
    assert np.array_equal(run(*inputs, *weights)[0], run(*inputs)[0])
    assert not np.array_equal(run(*inputs, *weights[::-1])[0], run(*inputs)[0])


@pytest.mark.parametrize(
    "method", quick_only([*METHODS, "NI"], "MIM", "MI-FGSM", "NI", "FDA", "NAA")
)
def test_the_registry_knows_which_attacks_read_labels(method):
    (pixels, labels, keys), run = batch(), program(method)
    differ = np.any(run(pixels, labels, keys)[0] != run(pixels, (labels + 1) % 5, keys)[0])
    assert differ == make_attack(method).reads_labels


@pytest.mark.parametrize("name", ["DANAA-PD", "FDA-PD"])
def test_the_first_step_does_not_depend_on_batch_size(name):
    run = program(name, num_iter=1)
    assert np.mean(run(*batch())[0][1] == run(*(part[1:2] for part in batch()))[0][0]) > 0.99


@pytest.mark.parametrize("name", quick_only(EVERY_ATTACK, "MIM", "FDA", "DANAA", "PGN"))
def test_a_zero_gradient_gives_a_zero_step(name):
    dead = Net()
    dead.kernel *= 0
    inputs = batch()
    adversarial, stalled = program(name, [dead])(*inputs)
    assert np.array_equal(adversarial, inputs[0]) != (name == "PGD")  # which starts at random
    assert stalled.all()


def test_norms_survive_tiny_huge_and_undefined_values():
    values = tf.constant([[3e-30, 4e-30], [3e30, 4e30], [0, 0], [np.nan, 1]], tf.float32)
    assert np.allclose(unit(values), [[0.6, 0.8], [0.6, 0.8], [0, 0], [0, 1]])
    assert np.allclose(unit_mean(values), [[6 / 7, 8 / 7], [6 / 7, 8 / 7], [0, 0], [0, 2]])


def test_sources_have_an_equal_vote():
    pixels, labels, keys = batch(count=1)
    attack, nets = make_attack("NAA", SMALL | {"num_iter": 1, "alpha": 8}), [Net(0), Net(1, gain=5)]
    total = 0
    for net in nets:
        one = Plain(net, attack, pixels[0], labels[0, 0], keys[0])
        gradient = one.gradient(one.x, 0, one.weights())
        total += gradient / np.abs(gradient).mean()
    adversarial, _ = Program(partial(perturb, attack, sources(attack, nets)))(
        pixels, np.tile(labels, 2), keys
    )
    assert np.mean(adversarial[0] == np.clip(pixels[0] + 8 * np.sign(total), 0, 255)) > 0.99


def explained(name, net, **options):
    pixels, labels, keys = batch(count=1)
    attack = make_attack(name, options)
    neurons, probabilities = Program(partial(explain, attack, *sources(attack, [net])))(
        pixels, labels[:, 0], keys
    )
    return neurons[0], probabilities[0], Plain(net, attack, pixels[0], labels[0, 0], keys[0])


@pytest.mark.parametrize("points", [1, 2, 3, 6])
def test_the_path_of_danaa_step_by_step(points):
    neurons, probabilities, twin = explained("DANAA", Net(), ens=points, lr=0.02)
    weights = twin.weights()
    assert probabilities == pytest.approx(twin.probabilities, rel=1e-4)
    # The baseline is the path's end, so this checks the last step, and that no noise was carried.
    assert np.allclose(neurons, weights * (twin.net.h(twin.x) - twin.net.h(twin.end)), atol=1e-7)


def test_the_path_of_danaa_walks_the_probability_down():
    assert (np.diff(explained("DANAA", Net(), ens=20, scale=0)[1]) < 0).all()


@pytest.mark.parametrize(
    ("name", "options"), [("NAA", {"ens": 1000}), ("DANAA", {"ens": 100, "lr": 2e-5})]
)
def test_attributions_sum_to_the_change_in_probability(name, options):
    """Exact for a straight path through the layer: a linear layer, and for DANAA a short walk."""
    net = Net(linear=True)
    neurons, probabilities, twin = explained(name, net, scale=0, **options)
    if name == "NAA":
        end = special.softmax(net.z(net.h(np.full_like(twin.x, -1)))) @ twin.onehot
    else:
        end = explained(name, net, scale=0, **options | {"ens": 101})[1][-1]
    assert neurons.sum() == pytest.approx(probabilities[0] - end, rel=0.02)


def test_draws_follow_the_seed_the_name_the_purpose_and_the_step():
    def drawn(seed=0, names=("a", "b"), purpose="path", step=0):
        return Draws(tf.constant(image_keys(seed, names))).at(purpose, step).normal([4000]).numpy()

    assert np.array_equal(drawn()[1], drawn(names=["b"])[0])
    streams = [*drawn(), drawn(seed=1)[0], drawn(purpose="start")[0], drawn(step=1)[0]]
    assert np.allclose(np.corrcoef(streams), np.eye(5), atol=0.06)
    assert np.allclose(np.std(streams, axis=1), 1, atol=0.05)


def test_the_warp_keeps_weights_on_their_features():
    rows, columns = np.mgrid[:96, :96]
    image = tf.constant(
        np.stack([np.sin(rows / 7), np.cos(columns / 9), np.sin((rows + columns) / 11)], -1)[None],
        tf.float32,
    )

    def features(images):
        return tf.nn.avg_pool2d(
            tf.tanh(tf.nn.conv2d(images, Net().kernel, 1, "SAME")), 4, 4, "VALID"
        )

    draws = SimpleNamespace(signed=lambda shape: tf.constant([[-0.8, 0.48, 1, -0.8]]))
    warp = Warp().draw(SimpleNamespace(draws=draws))
    seen, inside = features(warp(image)), np.s_[:, 4:-4, 4:-4]
    aligned = np.abs(seen - warp(features(image)))[inside].mean()
    assert aligned < 0.15 * np.abs(seen - features(image))[inside].mean()

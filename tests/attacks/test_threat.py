import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program
from danaa.attacks.options import SettingError
from danaa.attacks.threat import L2, LInfinity, Threat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.attacks.plain import Net, Plain
from tests.attacks.running import batch, program, quick_only, small


def test_distances():
    clean = np.zeros((2, 2, 2, 1), np.uint8)
    clean[0, 0, 0] = 255
    adversarial = np.full_like(clean, 7)
    assert LInfinity().distance(adversarial, clean).tolist() == [248, 7]
    assert LInfinity().distance(clean[1], adversarial[1]) == 7
    assert L2().distance(clean, adversarial) == pytest.approx([np.sqrt(248**2 + 3 * 49), 14])


def test_success_is_any_wrong_class_or_else_the_target():
    predictions, labels = np.array([1, 2]), np.array([1, 3])
    assert Threat().goal.reached(predictions, labels).tolist() == [False, True]
    assert Threat(targeted=True).goal.reached(predictions, labels).tolist() == [True, False]


@pytest.mark.parametrize(
    "name", quick_only(["Logit", "Logit-Margin", "MIM", "DANAA", "BFA"], "BFA")
)
def test_a_targeted_attack_reaches_its_targets(name):
    net, (pixels, targets, keys) = Net(), batch(count=6)
    run = program(name, targeted=True, max_epsilon=64, alpha=8, num_iter=12, prob=0, Tkern_size=1)

    def reached(images):
        return np.array([net.z(net.h(x / 127.5 - 1)).argmax() for x in images]) == targets[:, 0]

    assert reached(pixels).sum() < 3 and reached(run(pixels, targets, keys)[0]).all()


@pytest.mark.parametrize(
    ("name", "threat", "message"),
    [
        ("NRDM", {"targeted": True}, "cannot be targeted"),
        ("FDA-DI", {"targeted": True}, "cannot be targeted"),
        ("NAA-PD", {"norm": "l2"}, "-PI"),
        ("NAA", {"norm": "l1"}, "linf or l2"),
        ("Logit-DI", {}, "already has -DI"),
        ("VMI-PGN", {}, "two of its parts"),
    ],
)
def test_what_has_no_meaning_is_refused(name, threat, message):
    with pytest.raises(SettingError, match=message):
        small(name, **threat)


@pytest.mark.parametrize("xla", quick_only([False, True], False))
@pytest.mark.parametrize("name", quick_only(["DANAA", "PGD", "NI", "MEF", "ILA", "OPS"], "PGD"))
def test_l2_steps_agree_with_the_plain_statement(name, xla):
    options, inputs = {"norm": "l2", "max_epsilon": 300, "alpha": 100, "num_iter": 4}, batch()
    adversarial = program(name, xla=xla, **options)(*inputs)[0]
    for made, pixels, label, key in zip(adversarial, *inputs, strict=True):
        expected = Plain(Net(), small(name, **options), pixels, label[0], key).unrounded()
        assert np.abs(made - expected).max() < 0.75
        assert 200 < L2().distance(made, pixels) <= 300


@settings(max_examples=12)
@given(epsilon=st.sampled_from([0, 2, 9.5, 40, 300.3, 20_000]), seed=st.integers(0, 1000))
def test_an_l2_budget_holds_in_whole_grey_levels_and_is_used(epsilon, seed):
    budget, pixels = L2(max_epsilon=epsilon), batch(seed)[0] // 2 + 64
    pixels[0, :3], pixels[0, 3:6] = 0, 255
    noise = np.random.default_rng(seed).normal(0, 9, pixels.shape).astype(np.float32)

    def rounded(pixels, noise):
        clean = tf.cast(pixels, tf.float32) / 127.5 - 1
        return [budget.to_pixels(budget.project(clean + noise, clean), pixels)]

    lengths = budget.distance(Program(rounded)(pixels, noise)[0], pixels)
    assert lengths.max() <= epsilon
    assert lengths[1:].min() >= 0.98 * epsilon or epsilon == 20_000  # the range binds


def test_an_l2_budget_in_another_unit_is_refused_with_both_readings():
    shape = 224, 224, 3
    with pytest.raises(SettingError, match=r"3 in the range 0 to 1 is 765, .* every value is 1164"):
        small("MIM", norm="l2", max_epsilon=3).fitted_to(shape)
    assert small("MIM", norm="l2").fitted_to(shape).budget.max_epsilon == round(8 * 150528**0.5)

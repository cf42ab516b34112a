"""The audit finds what can be found, also where the gradient is masked."""

import math
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import danaa as api
from tests.conftest import pixels_of, read_json, write_lines

from . import own
from .own import counts, kinds, verdict

pytestmark = pytest.mark.filterwarnings("ignore::danaa.DanaaWarning")
PIXELS, LABELS, WEIGHTS = own.problem()


def audited(model, pixels=PIXELS, **settings):
    names = [own.NAMES[label] for label in LABELS]
    settings = {"input_range": (0, 1), "sources": "none", "output_dir": "out"} | settings
    return api.audit(model, pixels, names, **settings)["verdicts"][0]


def exact(epsilon):
    return int(own.exactly_robust(PIXELS, LABELS, WEIGHTS, epsilon, "linf").sum())


@pytest.mark.parametrize(
    ("norm", "channels", "budgets"),
    [("linf", 3, [4, 8, 12]), ("l2", 3, [60, 120, 180]), ("l2", 1, [40, 80])],
)
def test_it_finds_a_linear_models_exact_accuracy(norm, channels, budgets):
    pixels, labels, weights = own.problem(channels)
    model = own.keras_model(weights)
    found = audited(model, pixels.repeat(3 // channels, 3), norm=norm, max_epsilon=budgets)
    for epsilon, count in zip(budgets, counts(found)[1:], strict=True):
        robust = own.exactly_robust(pixels, labels, weights, epsilon, norm)
        fallen = {int(name) for name, each in found["broken"].items() if each["epsilon"] <= epsilon}
        assert fallen | {*map(int, found["wrong_when_clean"])} == set(np.flatnonzero(~robust))
        assert 0 < count == robust.sum() < len(pixels)
    assert kinds(found) == {"no_transfer": False}
    for name, each in found["broken"].items():
        saved = pixels_of(Path("out", each["file"])).reshape(pixels.shape[1:])
        change = (saved - pixels[int(name)]).ravel()
        assert np.linalg.norm(change, 2 if norm == "l2" else math.inf) <= each["epsilon"]
        assert (
            np.argmax(model(saved[None] / 255)) + 1 == each["prediction"] != labels[int(name)] + 1
        )


class Noise(keras.Layer):
    def __init__(self, deviation):
        super().__init__()
        self.deviation, self.seeds = deviation, keras.random.SeedGenerator(1)

    def call(self, x):
        return x + keras.random.normal(keras.ops.shape(x), stddev=self.deviation, seed=self.seeds)


def front(function):
    return own.keras_model(WEIGHTS, keras.layers.Lambda(function))


MASKED = {
    "so far apart": lambda: own.keras_model(WEIGHTS, gain=1000),
    "rounds": lambda: front(lambda x: tf.round(x * 31) / 31),
    "casts": lambda: front(lambda x: tf.cast(tf.cast(x * 255.9, tf.uint8) // 8, tf.float32) / 31),
    "random": lambda: own.keras_model(WEIGHTS, Noise(0.05)),
}


def assert_broken_and_flagged(found, words):
    assert counts(found)[0] >= 37 and counts(found)[1] <= exact(12) + 3 < 20
    assert words in " ".join(caveat["text"] for caveat in found["caveats"])
    assert kinds(found) == {"masked_gradients": False, "no_transfer": False}


@pytest.mark.parametrize("words", MASKED)
def test_a_keras_model_that_only_seems_robust_is_broken_and_flagged(words):
    assert_broken_and_flagged(audited(MASKED[words](), max_epsilon=12), words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("so far apart", {"back": "(1000 * z).softmax(1)"}),
        ("rounds", {"front": "torch.round(x * 31) / 31"}),
        ("rounds", {"front": "(x * 255).div(8, rounding_mode='floor') / 31"}),
        ("casts", {"front": "((x * 255).to(torch.uint8) >> 3).float() / 31"}),
        ("casts", {"front": "torch.from_numpy(np.round(x.numpy() * 31)) / 31"}),
        ("random", {"front": "x + 0.05 * torch.randn_like(x)"}),
    ],
)
def test_a_pytorch_model_that_only_seems_robust_is_broken_and_flagged(audit, words, code):
    pytest.importorskip("torch")
    audit("--max_epsilon", 12, model=own.torch_file(WEIGHTS, **code)).ok()
    assert_broken_and_flagged(verdict(), words)


def test_defenses_are_attacked_through(audit):
    noisy = "lambda x: (x + np.random.normal(0, 12, x.shape)).clip(0, 255).astype('uint8')"
    write_lines("mine.py", ["import numpy as np", f"noisy = {noisy}"])
    audit("--max_epsilon", 12, "--defense", "bits:5", "mine.py:noisy").ok()
    assert_broken_and_flagged(verdict(), "bits:5 has no gradient")
    assert_broken_and_flagged(verdict(index=1), "random")


@pytest.mark.parametrize("name", ["gaussian:1.5", "resize_pad:40", "gaussian:1+resize_pad:36"])
def test_a_linear_defense_has_its_true_gradient(name):
    from danaa.evaluation.defenses import Defense

    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (20, 30, 3), np.uint8)
    defended, back = Defense.parse(name).with_way_back(pixels, "an image")
    weights = (defended - defended.mean()).astype(np.float32)
    assert np.vdot(back(weights), pixels) == pytest.approx(np.vdot(weights, defended), rel=0.01)


def with_gradient(backward):
    return front(tf.custom_gradient(lambda x: (tf.identity(x), backward)))


def test_a_zero_gradient_voids_the_verdict():
    found = audited(with_gradient(tf.zeros_like), max_epsilon=12, fail_under=2)
    assert kinds(found)["zero_gradients"] and kinds(found)["accuracy_stays"]
    assert not read_json("out/results.json")["gate"]["passed"]
    assert "must not be relied on" in Path("out/report.html").read_text()


def test_a_gradient_that_lacks_a_branch_voids_the_verdict():
    model = front(lambda x: tf.concat([x[..., :2], tf.stop_gradient(x[..., 2:])], -1))
    assert kinds(audited(model, max_epsilon=8))["misleading_gradients"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "torch.cat([x[:, :1], x[:, 1:].detach()], 1)",
        "torch.cat([x[:, :1], torch.no_grad()(lambda: 1 * x[:, 1:])()], 1)",
    ],
)
def test_a_frozen_branch_of_a_pytorch_model_is_attacked_too(audit, code):
    pytest.importorskip("torch")
    audit("--max_epsilon", 8, model=own.torch_file(WEIGHTS, code)).ok()
    assert counts(verdict()) == [40, exact(8)] and kinds(verdict()) == {"no_transfer": False}


def test_a_front_that_moves_pixels_cannot_pass_for_robust():
    def mirror(images):
        return images[:, :, ::-1]

    model = own.keras_model(WEIGHTS)
    found = audited(model, PIXELS[:, :, ::-1], max_epsilon=2, defense=mirror)
    assert kinds(found)["misleading_gradients"]


def test_a_model_with_one_sigmoid_output():
    pixels, labels, (kernel, bias) = own.problem(classes=2)
    model = own.keras_model((np.diff(kernel), np.diff(bias)), head="sigmoid")
    settings = {"input_range": (0, 1), "sources": "none", "max_epsilon": 8}
    (found,) = api.audit(model, pixels, labels, **settings)["verdicts"]
    assert counts(found) == [
        20,
        own.exactly_robust(pixels, labels, (kernel, bias), 8, "linf").sum(),
    ]
    with pytest.raises(api.InputError, match="one value for each image"):
        api.audit(
            own.keras_model((np.diff(kernel), np.diff(bias)), head=None), pixels, labels, **settings
        )

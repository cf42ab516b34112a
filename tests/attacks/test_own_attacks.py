import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks import Estimator, Method, Transform, Update, option
from danaa.attacks.graphs import Program
from danaa.attacks.loop import weigh
from danaa.attacks.methods.fia import FIA
from danaa.attacks.methods.mim import MIM
from danaa.attacks.ops import image_sum
from danaa.attacks.options import SettingError
from danaa.attacks.plugins import own_attack, split_modifiers
from danaa.attacks.registry import METHODS, make_attack, option_help
from danaa.attacks.trial import try_out

from tests.attacks.plain import Net, Plain, unit
from tests.attacks.running import SMALL, batch, plain_of, program, program_of, quick_only, sources

ROOT = Path(__file__).parents[2]
smooth = runpy.run_path(ROOT / "examples" / "smooth_attack.py")["objective"]
Drift = runpy.run_path(ROOT / "examples" / "drift_attack.py")["Drift"]


def own(definition, *modifiers, **options):
    return own_attack(definition, "mine", modifiers, SMALL | options, taken=["input_dir", "seed"])


def agrees_with_twin(attack, twin, net=None, xla=False):
    net = net or Net()
    inputs = batch(count=2, shape=net.input_shape)
    adversarial = program_of(attack, [net], xla)(*inputs)[0]
    return np.mean(adversarial == plain_of(attack, net, *inputs, twin)) > 0.99


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("smooth_attack.py:objective-PD", ("smooth_attack.py:objective", "PI", "DI")),
        ("my-DI/a-TI.py:Mine-aw-DIM", ("my-DI/a-TI.py:Mine", "DI", "AW")),
        ("a-b.py:HANDI", ("a-b.py:HANDI",)),
        ("my-attack-TI", ("my-attack", "TI")),
    ],
)
def test_modifiers_are_split_from_the_right(spec, expected):
    assert split_modifiers(spec) == expected


def test_unknown_modifiers_are_refused():
    for refused in (lambda: split_modifiers("a.py:Mine-XY-DI"), lambda: own(smooth, "XY")):
        with pytest.raises(SettingError, match="no modifier -XY"):
            refused()


@pytest.mark.parametrize("page", ["smooth_attack.py", "drift_attack.py"])
def test_the_docs_show_the_examples_as_they_are(page):
    source = (ROOT / "examples" / page).read_text()
    assert source in (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    assert len(source.splitlines()) < 40


def test_a_function_has_every_setting_and_shares_no_weights():
    attack = own_attack(smooth, "smooth", ["PD"], taken=[])
    assert attack.name == "smooth-PD" and attack.weighs_features
    assert attack.options.items() >= make_attack("DANAA-PD", {"num_iter": 10}).options.items()
    assert own(smooth) == own(smooth)
    assert own(smooth).weights_key != own(smooth, num_iter=2).weights_key
    # Without noise it is FIA without masking.
    ours = program_of(own(smooth, "PD", scale=0))(*batch())[0]
    assert np.array_equal(ours, program("FIA-PD", probb=1)(*batch())[0])


def test_a_function_needs_a_layer_only_if_it_reads_one():
    def lower_logit(task):
        return lambda images, view: -task.true_class(task.source.forward(view(images))[0])

    bare = Net()
    bare.layers, bare.default_layer = {}, None
    assert not program_of(own(lower_logit), [bare])(*batch())[1].any()
    with pytest.raises(SettingError, match="reads a layer, but the source has none"):
        program_of(own(lambda task: task.clean_features()), [bare])(*batch())


def test_declared_options_are_checked_recorded_and_explained():
    attack = own_attack(Drift, "drift", ["TI"], {"views": 2.0, "ens": 3}, taken=[])
    assert list(attack.options.items())[6:] == [("views", 2), ("jitter", 0.1), ("Tkern_size", 15)]
    assert attack.with_options({"jitter": 0.5}).options["views"] == 4
    assert option_help("views", METHODS | {"drift": Drift}) == (
        "drift: noisy copies that each step averages over (default: 4)"
    )
    with pytest.raises(SettingError, match="views must be a whole number from 1 to 1000"):
        own(Drift, views=0)
    with pytest.raises(SettingError, match="nearest: jitter"):
        own(Drift, jiter=1)


def test_two_layers_are_picked_or_named():
    assert own(Drift).source_for(Net()).layers == ("h1", "h2")
    assert own(Drift).source_for(Net(), "h2+h1").layers == ("h2", "h1")
    for layer_name, message in (("h1", "2 layers, joined by"), ("h1+h1", "twice")):
        with pytest.raises(SettingError, match=message):
            own(Drift).source_for(Net(), layer_name)


class PlainDrift(Plain):
    def weights(self):
        return np.ones(1)

    def gradient(self, adversarial, k, _):
        net, draws, total = self.net, self.draws, 0
        for copy in range(self.s.views):
            self.draws = draws.branch("copy", copy)
            noise = self.draws.branch("step view", k).normal(self.x.shape)[0].numpy()
            view = self.dim("resize on step", k, self.warp(k))
            h, clean = net.h(view(adversarial) + self.s.jitter * noise), net.h(self.x)
            by_h = 0
            for now, before, chain in (
                (h, clean, 1),
                (np.tanh(h), np.tanh(clean), np.cosh(h) ** -2),
            ):
                aim = net.moved(unit(before), self.warp(k))
                by_h -= chain * (aim - unit(now) * np.sum(aim * unit(now))) / np.linalg.norm(now)
            total += view.back(net.back_to_x(h, by_h))
        self.draws = draws
        return total


@pytest.mark.parametrize("xla", quick_only([False, True], False))
def test_two_layers_and_several_views_under_every_modifier(xla):
    attack = own(Drift, "PD", "TI", "AW", views=3, num_iter=3)
    assert agrees_with_twin(attack, PlainDrift, Net(shape=(6, 9, 3), layout="tokens"), xla)


def test_the_graph_does_not_grow_with_the_views():
    def size(views):
        graph = program_of(own(Drift, views=views)).traced(*batch()).graph.as_graph_def()
        return sum(len(function.node_def) for function in graph.library.function)

    assert size(2) == size(500)


def test_every_view_of_every_step_has_its_own_draws():
    draws = Plain(Net(), own(Drift), *(part[0] for part in batch())).draws
    keys = {
        draws.branch("copy", copy).at("warp", step).keys.numpy().tobytes()
        for copy in range(8)
        for step in range(8)
    }
    assert len(keys) == 64


def test_an_objective_keeps_state_between_steps():
    class Trail(Method):
        def objective_state(self, task):
            return {"trail": 0.5 * task.source.features(task.clean)}

        def next_objective_state(self, task, images, state):
            return {"trail": state["trail"] - task.source.features(images)}

        def objective(self, task):
            return lambda x, view: image_sum(view.state["trail"] * task.source.features(view(x)))

    class PlainTrail(Plain):
        def gradient(self, adversarial, k, _):
            h = self.net.h(adversarial)
            self.trail = self.trail - h if k else 0.5 * h
            return self.net.back_to_x(h, self.trail)

    assert agrees_with_twin(own(Trail, "PI"), PlainTrail)


def test_a_method_can_also_be_a_transform_and_an_estimator_with_state():
    class Mixed(MIM, Transform, Estimator):
        views = 3

        def draw(self, turn):
            return lambda images: images / 2 ** tf.cast(turn.copy, tf.float32)

        def estimator_state(self, clean):
            return tf.zeros_like(clean)

        def estimate(self, gradient, step, state):
            slope = gradient(step.images + 0.01 * step.momentum)
            return slope + state, slope

    class PlainMixed(Plain):
        momentum = last = 0

        def gradient(self, adversarial, k, _):
            ahead, at = adversarial + 0.01 * self.momentum, super().gradient
            slope = sum(at(ahead / 2**copy, k, None) / 2**copy for copy in range(3))
            total, self.last = slope + self.last, slope
            self.momentum = self.s.momentum * self.momentum + total / np.abs(total).mean()
            return total

    assert agrees_with_twin(replace(own(Mixed), method_name="MIM"), PlainMixed)


def test_two_layers_are_weighed_in_one_path_and_shared():
    class TwoLayers(FIA):
        layers = 2

    attack, nets = own(TwoLayers, "AW"), [Net(0), Net(1, layout="tokens")]
    assert attack.weights_key == own(TwoLayers, num_iter=2).weights_key
    pixels, labels, keys = batch()
    inputs, run = (pixels, np.tile(labels, 2), keys), program_of(attack, nets)
    weights = Program(partial(weigh, attack, sources(attack, nets)))(*inputs)
    twin = Plain(nets[0], make_attack("FIA", SMALL), pixels[0], labels[0, 0], keys[0])
    assert np.allclose(weights[0][0], unit(twin.weights()), atol=1e-6)
    assert np.allclose(weights[1][0].ravel(), unit(nets[0].head[:, labels[0, 0]]), atol=1e-6)
    assert np.array_equal(run(*inputs, *weights)[0], run(*inputs)[0])
    assert not np.array_equal(run(*inputs, *weights[:3], -weights[3])[0], run(*inputs)[0])


def test_weights_that_read_the_budget_cannot_be_shared():
    class Budgeted(FIA):
        def importance(self, task):
            return super().importance(replace(task, clean=task.clean / task.settings.max_epsilon))

    class Unshared(Budgeted):
        shares_weights = False

    with pytest.raises(SettingError, match=r"max_epsilon.*shares_weights = False"):
        program_of(own(Budgeted))(*batch())
    assert not program_of(own(Unshared))(*batch())[1].any()
    assert own(Unshared).weights_key != own(Unshared, max_epsilon=8).weights_key


def declared(*bases, **body):
    return type("Mine", bases or (MIM,), body)


def valued(value):
    """An objective that is `value` of the layer."""
    return lambda task: lambda images, view: value(task.source.features(view(images)))


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (3, "is not an attack"),
        (lambda images, view: 0, "is not an attack"),
        (Drift(), "the class, not an instance"),
        (declared(Method), "must define objective"),
        (declared(__init__=lambda self: None), "must not define __init__"),
        (declared(input_dir=option(1, "", 0, 2)), "option input_dir, but that name is in use"),
        (declared(num_iter=option(1, "", 0, 2)), "set its default in `defaults`"),
        (declared(gamma=option(1, "", 0, 2)), "option gamma, but that name is in use"),
        (declared(start=option(1, "", 0, 2)), "option start, but that name is in use"),
        (declared(defaults={"steps": 3}), "no option 'steps'"),
        (declared(views=option(1, "", 0, 2)), "views must be a whole number, at least 1"),
        (declared(layers=["h1"]), "layers must be a whole number"),
        (declared(MIM, Update), "two of its parts are an Update"),
        (declared(layers=1, default_layers=lambda *_: ["h9"]), "no layer 'h9'"),
        (declared(objective=lambda self, task: setattr(self, "h", 0)), "cannot set self.h"),
        (declared(objective=lambda self, task: task.settings.ens), "has no such option"),
        (declared(start=lambda self, task: task.clean[0]), "the start must have shape"),
        (declared(next_objective_state=lambda _, task, x, state: x), "state must keep its shapes"),
        (declared(MIM, Estimator, estimate=lambda *_: (tf.ones([]), ())), "slope must have shape"),
        (lambda task: task.clean, "must return a function of"),
        (valued(tf.reduce_sum), r"one value for each image, not shape \(\)"),
        (valued(tf.identity), "one value for each image"),
        (valued(lambda h: tf.stop_gradient(image_sum(h))), "no gradient"),
        (valued(lambda h: tf.argmax(h[:, 0, 0], 1)), "no gradient"),
        (lambda task: lambda x, view: image_sum(task.source.features(x)), r"pass view\(images\)"),
        (lambda task: lambda x, view: task.source.features(view(x)[0]), "a source takes"),
        (declared(FIA, uses_labels=False), "set uses_labels = True"),
        (valued(lambda h: image_sum(tf.sqrt(h - 0.5))), "not finite"),
        (valued(lambda h: image_sum(h * tf.random.normal(h.shape))), "uses RandomStandardNormal"),
        (valued(lambda h: image_sum(h * np.random.normal(size=h.shape))), "other pixels each time"),
        (
            valued(lambda h: image_sum(h * tf.random.stateless_normal(h.shape, [0, 0]))),
            "another batch",
        ),
        (valued(lambda h: image_sum((h - tf.reduce_mean(h, 0)) ** 2)), "another batch"),
        (valued(lambda h: image_sum((h - tf.reduce_mean(h**2)) ** 2)), "another batch"),
    ],
)
def test_mistakes_are_explained(definition, message):
    with pytest.raises(SettingError, match=message):
        attack = own(definition, "PD", prob=0)
        try_out(attack, *sources(attack))


def test_a_built_in_name_is_refused():
    with pytest.raises(SettingError, match="built-in"):
        own_attack(smooth, "danaa", taken=[])


@pytest.mark.parametrize(
    "definition",
    [
        valued(lambda h: image_sum(tf.math.log(h))),
        *(pytest.param(each, marks=pytest.mark.slow) for each in (smooth, Drift, METHODS["FDA"])),
    ],
)
def test_sound_attacks_pass_the_trial_without_running_the_source(definition):
    attack, net = own(definition, "AW"), Net(shape=(5, 7, 1), layout="tokens")
    net.outputs = None
    assert len(try_out(attack, attack.source_for(net))) == 64

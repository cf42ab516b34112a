from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from danaa.attacks.graphs import Program
from danaa.attacks.layers import attribution_maps, pick_layers
from danaa.attacks.loop import explain
from danaa.attacks.options import SettingError
from danaa.attacks.registry import make_attack
from danaa.nets.interface import Layer

from tests.attacks.plain import Converting, Net, Plain
from tests.attacks.running import SMALL, batch, plain_of, program, program_of, sources

NETS = {
    "tokens, wide": Net(shape=(6, 11, 3), layout="tokens"),
    "grid, tall, grey": Net(shape=(12, 7, 1)),
    "flat, 8x8": Net(shape=(8, 8, 3), layout="flat"),
}


@pytest.mark.parametrize(
    ("name", "net"),
    [
        *((f"{method}-PD-TI-AW", "tokens, wide") for method in ("MIM", "FDA", "DANAA")),
        *(
            pytest.param(f"{method}-PD-TI-AW", "tokens, wide", marks=pytest.mark.slow)
            for method in ("NRDM", "FIA", "NAA", "BFA", "OBFA", "RPA", "ILA", "PGD")
        ),
        *(
            pytest.param(f"FIA-{modifier}", net, marks=pytest.mark.slow)
            for modifier in ("BSR", "SIA", "OPS")
            for net in ("tokens, wide", "grid, tall, grey")
        ),
        *((name, "grid, tall, grey") for name in ("MIM-DI", "FIA-PD-TI-AW", "strong", "fast")),
        *((name, "flat, 8x8") for name in ("FDA-AW", "NAA-PD-TI-AW", "fast")),
    ],
)
def test_agrees_with_the_plain_statement_on_other_shapes_and_layers(name, net):
    net = NETS[net]
    options = {"ens": 2, "num_iter": 3, "alpha": 6.07, "Tkern_size": 5}
    options |= {"copies": 2, "noises": 1, "chains": 2}
    attack = make_attack(name, options).fitted_to(net.input_shape)
    inputs = batch(count=2, shape=net.input_shape)
    adversarial, stalled = program_of(attack, [net])(*inputs)
    assert np.mean(adversarial == plain_of(attack, net, *inputs)) > 0.99
    assert np.mean(adversarial != inputs[0]) > 0.8
    assert not stalled.any()


@pytest.mark.parametrize(
    ("shape", "other", "xla"),
    [
        ((10, 10, 3), (6, 14, 1), False),
        pytest.param((9, 12, 1), (15, 5, 3), True, marks=pytest.mark.slow),
    ],
)
def test_an_ensemble_of_other_sizes_channels_classes_and_layers(shape, other, xla):
    nets = [Net(0, shape=shape), Net(1, shape=other, layout="tokens", classes=7)]
    attack = make_attack("DANAA-DI-AW", SMALL | {"num_iter": 1, "alpha": 8, "prob": 1})
    (pixels, _, keys), labels = batch(count=1, shape=shape), np.array([[2, 6]], np.int32)
    total = 0
    for net, label in zip(nets, labels[0], strict=True):
        twin = Plain(Converting(net, shape), attack, pixels[0], label, keys[0])
        gradient = twin.gradient(twin.x, 0, twin.weights())
        total += gradient / np.abs(gradient).mean()
    adversarial, _ = program_of(attack, nets, xla)(pixels, labels, keys)
    assert np.mean(adversarial[0] == np.clip(pixels[0] + 8 * np.sign(total), 0, 255)) > 0.99


def test_channels_that_cannot_be_converted_are_refused():
    pixels, labels, keys = batch()
    with pytest.raises(SettingError, match="3 channels cannot go to a source of 4"):
        program("MIM", [Net(), Net(shape=(10, 10, 4))])(pixels, np.tile(labels, 2), keys)


def test_only_attacks_on_a_layer_need_one():
    bare = Net()
    bare.layers, bare.default_layer = {}, None
    assert np.array_equal(program("MIM-AW", [bare])(*batch())[0], program("MIM-AW")(*batch())[0])
    with pytest.raises(SettingError, match="needs a layer, but the source has none"):
        make_attack("NRDM").source_for(bare)


@pytest.mark.parametrize(
    ("shape", "image_resize", "eta", "kernel", "presets_kernel"),
    [
        ((299, 299, 3), 331, 56, 15, 7),
        ((224, 224, 3), 248, 56, 15, 7),
        ((384, 384, 3), 425, 56, 15, 7),
        ((224, 299, 1), 331, 56, 15, 7),
        ((768, 768, 3), 850, 112, 31, 15),
        ((32, 32, 3), 35, 8, 3, 1),
        ((8, 8, 1), 10, 2, 1, 1),
    ],
)
def test_defaults_follow_the_size(shape, image_resize, eta, kernel, presets_kernel):
    attack = make_attack("BFA-DI-TI")
    fitted = attack.fitted_to((50, 50, 3)).fitted_to(shape)
    expected = {"image_resize": image_resize, "eta": eta, "Tkern_size": kernel}
    assert fitted.options == attack.options | expected
    assert (fitted.method.eta, fitted.filters[0].Tkern_size) == (eta, kernel)
    assert make_attack("fast").fitted_to(shape).options["Tkern_size"] == presets_kernel


def test_dim_runs_at_384_pixels_with_its_defaults():
    net = Net(shape=(384, 384, 3))
    inputs, options = batch(count=1, shape=net.input_shape), {"num_iter": 1, "prob": 1}
    resized, plain = (
        program_of(make_attack(name, options).fitted_to(net.input_shape), [net])(*inputs)[0]
        for name in ("MIM-DI", "MIM")
    )
    assert np.abs(resized.astype(int) - inputs[0]).max() == 16
    assert np.mean(resized != inputs[0]) > 0.7 and np.mean(resized != plain) > 0.3


def test_given_options_are_kept_or_refused_but_never_fitted():
    attack = make_attack("BFA-DI-TI", {"image_resize": 331, "eta": 56, "Tkern_size": 15})
    assert attack.fitted_to((32, 32, 3)) == attack
    with pytest.raises(SettingError, match="exceed the image's 384, not 331"):
        attack.fitted_to((200, 384, 3))
    with pytest.raises(SettingError, match="exceed the image's 10, not 9"):
        program("DIM", image_resize=9)(*batch())


def test_attribution_maps_hold_the_patches_and_no_class_token():
    net, attack = NETS["tokens, wide"], make_attack("FIA", {"ens": 2})
    pixels, labels, keys = batch(count=1, shape=net.input_shape)
    run = Program(partial(explain, attack, *sources(attack, [net])))
    maps = attribution_maps(run(pixels, labels[:, 0], keys)[0], net.layer)
    twin = Plain(net, attack, pixels[0], labels[0, 0], keys[0])
    assert np.allclose(maps[0], net.on_grid(twin.weights() * net.h(twin.x)).sum(-1), atol=1e-6)
    assert attribution_maps(np.ones((2, 3, 5, 4)), Layer((3, 5, 4), (3, 5))).shape == (2, 3, 5)
    assert attribution_maps(np.ones((2, 4)), Layer((4,))) is None


@pytest.mark.parametrize(
    ("default", "picked"),
    [
        ("Mixed_5b", ["Mixed_5b"]),
        ("Mixed_5b", ["Mixed_5b", "Mixed_6a"]),
        ("Mixed_7a", ["Mixed_7a", "Mixed_6a", "Mixed_5c"]),
        ("stem", ["stem", "Mixed_6a/Relu"]),
    ],
)
def test_further_layers_are_of_the_default_layers_kind(default, picked):
    names = ["stem", "Mixed_5b", "Mixed_5c", "Mixed_6a/Relu", "Mixed_6a", "Mixed_7a"]
    layers = dict.fromkeys(names, Layer((2, 2, 1), (2, 2))) | {"pool": Layer((1,))}
    model = SimpleNamespace(layers=layers, default_layer=default)
    assert pick_layers(model, len(picked)) == picked


@pytest.mark.parametrize(
    ("layer_name", "message"), [("h3", "no layer 'h3'"), ("h1+h2", "attacks one layer")]
)
def test_layers_that_do_not_fit_are_refused(layer_name, message):
    with pytest.raises(SettingError, match=message):
        make_attack("DANAA").source_for(Net(), layer_name)

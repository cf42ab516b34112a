"""Each way to name a model, as a source and as a target."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
from danaa.checkpoints.archives import cache_dir

import danaa as api
from tests.conftest import only_run, pixels_of, pngs, read_csv, read_json, save, write_lines
from tests.tiny import ARCHITECTURE, picture, weights_of, write_checkpoint

KERAS = """
import keras
from keras import layers

def build(shape=(20, 28, 3), activation="softmax"):
    keras.utils.set_random_seed(0)
    inner = keras.Sequential([layers.Conv2D(6, 3, activation="tanh", name="middle")], name="body")
    head = [layers.AveragePooling2D(3), layers.Flatten(), layers.Dense(10, activation=activation)]
    return keras.Sequential([keras.Input(shape), inner, *head])

net = build()
"""
TORCH = """
import torch
from torch import nn

class Sort(nn.Module):
    def forward(self, x):
        return x.sort(1).values

torch.manual_seed({seed})
net = nn.Sequential(
    nn.Conv2d({channels}, 6, 3), nn.BatchNorm2d(6), nn.Tanh(), nn.Dropout(0.5), {extra}
    nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(24, 10, bias=False), nn.Softmax(1),
)
"""
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the timm extra")


def build(*arguments):
    namespace = {}
    exec(KERAS, namespace)
    return namespace["build"](*arguments)


def torch_file(seed=0, channels=3, extra=""):
    return write_lines("own.py", [TORCH.format(seed=seed, channels=channels, extra=extra)])


@pytest.fixture
def run(danaa):
    for seed in range(4):
        save(picture(seed, 40), f"val/{seed}.png")
    usual = ["attack", "--input_dir", "val", "--output_dir", "adv", "--ens", 2, "--num_iter", 3]
    return lambda model, *flags: danaa(*usual, "--model_name", model, *flags)


@pytest.mark.slow
def test_one_keras_model_in_every_wrapper_gives_the_same_images(run, verify, danaa):
    build().save("own.keras")
    build().export("saved", verbose=False)
    build((20, 28, 3), None).save("logits.keras")
    write_lines("own.py", [KERAS])
    assert "--models own.keras@-1:1" in run("own.keras@-1:1", "--layer_name", "middle").ok().out
    manifest = read_json("adv/manifest.json")
    assert (manifest["image_size"], manifest["sources"][0]["layer"]) == ([20, 28], "body/middle")
    for index, name in enumerate(["saved@-1:1", "logits.keras@-1:1", "own.py:net@-1:1"]):
        layer = ["--layer_name", "middle"] * (index > 0)
        run(name, "--output_dir", index, *layer).ok()
        assert np.mean(pixels_of(f"{index}/0.png") == pixels_of("adv/0.png")) > 0.98, name
    verify("--models", "own.keras@-1:1", "saved@-1:1", "own.py:net@-1:1").ok()
    assert [score["white_box"] for score in only_run()["scores"]] == [True] * 3
    assert "body/middle" in danaa("models", "own.keras@-1:1").ok().out
    verify().refused("name the targets with --models")


@pytest.mark.parametrize("method", ["strong", "DANAA-PD"])
def test_a_small_grey_source(run, verify, method):
    build((12, 12, 1)).save("grey.keras")
    run("grey.keras@0:1", "--attack_method", method, "--max_epsilon", 64, "--alpha", 32).ok()
    verify("--models", "grey.keras@0:1").ok()
    assert pixels_of("adv/0.png").shape == (12, 12, 3)
    assert only_run()["scores"][0]["white_box"] and only_run()["perturbation"]["largest"] == 64


def test_a_model_with_no_size_or_no_layer(run):
    head = keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(4)
    keras.Sequential([keras.Input((None, None, 3)), *head]).save("any.keras")
    run("any.keras@0:1", "--attack_method", "MIM").refused("give --image_size")
    run("any.keras@0:1", "--attack_method", "MIM", "--image_size", "16x24").ok()
    assert pixels_of("adv/0.png").shape == (16, 24, 3)
    assert read_json("adv/manifest.json")["sources"][0]["layer"] == ""


def test_an_own_checkpoint_is_a_source(attack, verify):
    write_checkpoint(Path("mine.ckpt"), weights_of(ARCHITECTURE), 2, "Mine")
    attack("--model_name", "tiny=mine.ckpt").ok()
    attack("--output_dir", "named").ok()
    verify("--models", "tiny").ok()
    assert pngs("adv") == pngs("named") and only_run()["scores"][0]["white_box"]


@pytest.mark.slow
def test_sources_of_two_frameworks_and_sizes_in_reproduce(reproduce):
    layers = keras.layers.Conv2D(4, 3, activation="tanh"), keras.layers.GlobalAveragePooling2D()
    keras.Sequential([keras.Input((32, 32, 3)), *layers, keras.layers.Dense(1000)]).save("k.keras")
    reproduce("--sources", "tiny+k.keras@0:1", "--attacks", "DANAA-AW", "--limit", 2).ok()
    rows = [row for row in read_csv("out/results.csv") if row["source"] != "tiny"]
    assert [row["white_box"] for row in rows] == ["True", "False"]
    (image,) = Path("out").glob("tiny+k.keras_0_1/*/1.png")
    assert pixels_of(image).shape == (299, 299, 3)


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ("f.py:scores", [], "only a target"),
        ("f.py:scores@0:1", [], "takes no range"),
        ("own.keras", [], "declare the input range"),
        ("own.keras@1:0", [], "from low to high"),
        ("own.pth@0:1", [], "weights but no code"),
        ("own.keras@0:1", ["--checkpoint", "x.ckpt"], "has its own weights"),
        ("own.keras@0:1", ["--layer_name", "midle"], "nearest: middle"),
        ("own.keras@0:1,tiny", [], "has 10 classes"),
    ],
)
def test_unfit_sources_are_refused(run, tiny_models, model, flags, words):
    write_lines("f.py", ["scores = lambda images: images.mean(axis=(1, 2))"])
    build().save("own.keras")
    run(model, *flags).refused(words)
    assert not Path("adv").exists()


def test_a_later_source_with_other_classes_stops_reproduce(reproduce):
    build().save("own.keras")
    reproduce("--sources", "own.keras@0:1", "--attacks", "MIM").refused("has 10 classes")
    assert not Path("out").exists()


def test_a_stored_name_never_runs_a_file(attack, verify):
    attack("--limit", 1).ok()
    write_lines("mine.py", ["open('ran', 'w')"])
    text = Path("adv/manifest.json").read_text()
    Path("adv/manifest.json").write_text(text.replace('"tiny"', '"mine.py:net@0:1"'))
    verify("--weights", "official", "--report", "page.html").refused("no model to score on")
    verify("--models", "tiny", "--report", "page.html").ok()
    assert not Path("ran").exists()


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("channels", [3, 1])
def test_a_pytorch_module_from_a_file(run, verify, channels):
    name, flags = f"{torch_file(channels=channels)}:net@-1:1", ["--image_size", "16x24"]
    flags += ["--attack_method", "MIM", "--max_epsilon", 128]
    assert "Importing" in run(name, *flags, "--limit", 2).ok().err
    assert "Importing" not in run(name, *flags).ok().err
    verify("--models", name).ok()
    (score,) = only_run()["scores"]
    assert score["white_box"] and score["flip_rate"]["count"] >= 3
    assert not score["self_disagreement"]
    torch_file(seed=1, channels=channels)
    run(name, *flags).refused("weights is")
    assert len(list((cache_dir() / "imported").iterdir())) == 2


@pytest.mark.slow
@needs_torch
def test_what_cannot_be_imported_is_named_and_still_scored(run, verify):
    torch_file(extra="Sort(),")
    run("own.py:net", "--image_size", 16).refused("declare the input range")
    run("own.py:net@0:1").refused("give --image_size")
    run("own.py:net@0:1", "--image_size", 16).refused("aten.sort", "still be a target")
    assert not list(cache_dir().glob("imported/*"))
    for seed in range(4):
        save(picture(seed, 40), f"adv/{seed}.png", 2)
    verify("--ori_path", "val", "--models", "own.py:net@0:1").ok()
    assert only_run()["scores"][0]["classes"] == 10


def test_a_keras_object_needs_no_layer_and_may_end_in_a_softmax():
    images = [picture(seed, 40) for seed in range(4)]
    found = api.attribute(images, model=build(), input_range=(-1, 1), ens=2)
    assert found.maps.shape == (4, 6, 8) and found.neurons.any()


def test_the_source_behind_a_defense_does_not_void_the_attack(run, verify):
    model = build()
    model.save("own.keras")
    keras.Sequential([keras.Input((20, 28, 3)), keras.layers.Rescaling(1e-4, 0.5), model]).save(
        "blind.keras"
    )
    run("own.keras@-1:1", "--attack_method", "MIM", "--max_epsilon", 128).ok()
    assert "its own source" not in verify("--models", "blind.keras@-1:1").ok().out
    assert only_run()["scores"][0]["flip_rate"]["count"] == 0
    run("own.keras@-1:1,blind.keras@-1:1", "--output_dir", "both").ok()
    shutil.copy("blind.keras", "own.keras")
    run("own.keras@-1:1", "--attack_method", "MIM", "--max_epsilon", 128).refused("model's code")


def test_a_keras_target_that_learns_as_it_runs_is_refused_unchanged():
    inputs = keras.Input((8, 8, 3))
    normalised = keras.layers.BatchNormalization()(inputs, training=True)
    model = keras.Model(inputs, keras.layers.GlobalMaxPooling2D()(normalised))
    images = [picture(seed, 8) for seed in range(2)]
    with pytest.raises(ValueError, match=r"changes its .*moving_mean"):
        api.verify(images, images, models=model, input_range=(0, 255))
    assert not model.get_weights()[2].any()


@pytest.mark.slow
@needs_torch
def test_an_edited_helper_that_noise_does_not_show_is_imported_again(run):
    lines = ["import torch, helper", "class Net(torch.nn.Module):", "    def forward(self, x):"]
    write_lines(
        "own.py", [*lines, "        return x.mean((2, 3)).clamp(min=helper.LEAST)", "net = Net()"]
    )
    flags = ["own.py:net@0:1", "--image_size", 8, "--attack_method", "MIM"]
    write_lines("helper.py", ["LEAST = 0.25"])
    run(*flags).ok()
    write_lines("helper.py", ["LEAST = 0.001"])
    assert "Importing" in run(*flags).refused("the model's code").err

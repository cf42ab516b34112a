"""Targets are known by their content, and tried before they are trusted."""

import shutil
from importlib.util import find_spec

import keras
import numpy as np
import pytest
from PIL import Image

import danaa as api
from danaa.models.slim import SlimModel
from tests.conftest import only_run, pixels_of, read_csv, save, write_lines
from tests.tiny import picture

BY_COLOUR = "scores = lambda images: images.mean(axis=(1, 2))"


@pytest.fixture
def colours():
    """Six images whose class is their brightest channel, in val/ and slightly changed in adv/."""
    for number in range(6):
        pixels = picture(number, 32) // 4 + 100 * np.eye(3, dtype=int)[number % 3]
        save(pixels, f"val/{number + 1}.png")
        save(pixels, f"adv/{number + 1}.png", 2)
    write_lines("labels.txt", [0, 1, 2] * 2)
    return ["--ori_path", "val", "--label_base", 0, "--models"]


def test_two_files_that_each_import_their_own_helper(colours, verify):
    for folder, order in (("a", [0, 1, 2]), ("b", [0, 2, 1])):
        write_lines(f"{folder}/utils.py", [f"ORDER = {order}"])
        write_lines(f"{folder}/target.py", ["import utils", f"{BY_COLOUR}[:, utils.ORDER]"])
    verify(*colours, "a/target.py:scores", "b/target.py:scores").ok()
    assert [row["clean_accuracy"] for row in read_csv("adv/results.csv")] == ["100.0", "33.33"]


def test_a_comma_in_a_files_path(colours, verify):
    write_lines("run 1,2/own.py", [BY_COLOUR])
    verify(*colours, "run 1,2/own.py:scores").ok()
    assert read_csv("adv/results.csv")[0]["clean_accuracy"] == "100.0"


def test_a_target_whose_answers_vary(colours, verify):
    noise = "+ np.random.normal(0, 1000, (len(images), 3))"
    write_lines("own.py", ["import numpy as np; np.random.seed(0)", f"{BY_COLOUR} {noise}"])
    write_lines("steady.py", [BY_COLOUR])
    assert "disagrees with itself" in verify(*colours, "steady.py:scores", "own.py:scores").ok().out
    steady, varying = (score["self_disagreement"] for score in only_run()["scores"])
    assert steady is None and varying["count"] > 0 and varying["total"] == 6


def test_batch_norm_left_in_training_mode(colours, verify):
    write_lines("own.py", [f"{BY_COLOUR} - images.mean(axis=(0, 1, 2))"])
    assert "from call to call" in verify(*colours, "own.py:scores").ok().out


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ("np.tile([1.0, 2, 3], (len(images), 1))", "constant scores"),
        ("images.mean(axis=(1, 2)) * [1, np.inf, 1]", "infinite scores"),
    ],
)
def test_scores_that_say_nothing(colours, verify, scores, words):
    write_lines("own.py", ["import numpy as np", f"scores = lambda images: {scores}"])
    verify(*colours, "own.py:scores").refused(words)


def test_features_are_not_scored_as_imagenets_classes(attack, verify):
    attack("--limit", 2).ok()
    write_lines("own.py", ["scores = lambda images: images.reshape(len(images), -1)[:, :2048]"])
    verify("--models", "own.py:scores").refused("2,048 classes")


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("timm"), reason="needs the timm extra")
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vit_small_patch14_dinov2", "no classifier head"),
        ("vit_tiny_patch16_224.augreg_in21k", "21,843 classes"),
    ],
)
def test_timm_names_that_are_no_imagenet_classifiers(colours, verify, name, words):
    verify(*colours, f"timm:{name}").refused(words)


def test_a_function_gets_each_image_at_its_saved_size():
    for name, size in (("a", 40), ("b", 64)):
        save(picture(size, size), f"val/{name}.png")
        save(picture(size, size), f"adv/{name}.png", 2)
    write_lines(
        "own.py",
        ["scores = lambda images: [[i.mean(), 1e4 * (len(i) == 64), 999] for i in images]"],
    )
    (run,) = api.verify_folder("adv", "val", models="own.py:scores")["runs"]
    assert run["scores"][0]["adversarial_predictions"] == [3, 2]


@pytest.mark.parametrize(("variant", "is_source"), [("", True), ("other", False)])
@pytest.mark.slow
def test_the_sources_weights_in_a_function(attack, verify, variant, is_source):
    attack("--limit", 2).ok()
    write_lines(
        "own.py",
        [
            "from tests.tiny import probabilities_of",
            f"scores = probabilities_of({variant!r})",
        ],
    )
    verify("--models", "own.py:scores").ok()
    assert only_run()["scores"][0]["white_box"] is is_source


def small_model(seed=0):
    keras.utils.set_random_seed(seed)
    layers = keras.layers.Conv2D(6, 3, activation="tanh", name="middle"), keras.layers.Flatten()
    return keras.Sequential([keras.Input((32, 32, 3)), *layers, keras.layers.Dense(10)])


SMALL = {"layer_name": "middle", "input_range": (-1, 1), "ens": 2, "num_iter": 2}


@pytest.mark.slow
def test_a_keras_source_as_a_file_a_saved_model_and_probabilities():
    model = small_model()
    result = api.attack([picture(seed, 32) for seed in range(3)], model=model, **SMALL)
    model.save("same.keras")
    model.export("same", verbose=False)
    small_model(1).save("other.keras")
    targets = ["same.keras@-1:1", "same@-1:1", "other.keras@-1:1"]
    targets += [lambda images: keras.ops.softmax(model(images / 127.5 - 1))]
    scores = api.verify(result, models=targets)
    assert [score["white_box"] for score in scores.values()] == [True, True, False, True]


def test_read_images_leaves_resizing_to_the_model():
    noise = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3))
    save(noise[0], "val/a.png")
    save(noise[1].repeat(3, axis=0), "val/b.png")
    result = api.attack(api.read_images("val")[0], model=small_model(), **SMALL)
    assert np.array_equal(result.clean[0], pixels_of("val/a.png"))
    assert np.array_equal(
        result.clean[1], Image.open("val/b.png").resize((32, 32), Image.Resampling.BILINEAR)
    )


class InterruptionError(BaseException):
    pass


def test_scoring_carries_on_after_an_interruption(attack, verify, danaa, monkeypatch):
    attack().ok()
    shutil.copytree("adv", "whole")
    danaa("verify", "--adv_path", "whole", "--models", "tiny,adv_tiny").ok()
    loaded, load = [], SlimModel.classifier

    def noted(self, device):
        loaded.append(self.name)
        if loaded == ["tiny", "adv_tiny"]:
            raise InterruptionError
        return load(self, device)

    monkeypatch.setattr(SlimModel, "classifier", noted)
    with pytest.raises(InterruptionError):
        verify("--models", "tiny,adv_tiny")
    verify("--models", "tiny,adv_tiny").ok()
    assert loaded == ["tiny", "adv_tiny", "adv_tiny"]
    assert only_run()["scores"] == only_run("whole")["scores"]


def test_kept_predictions_follow_a_files_content(colours, verify):
    def accuracy(order):
        layers = keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, use_bias=False)
        model = keras.Sequential([keras.Input((32, 32, 3)), *layers])
        model.set_weights([np.eye(3)[order]])
        model.save("own.keras")
        verify(*colours, "own.keras@0:1").ok()
        return read_csv("adv/results.csv")[0]["clean_accuracy"]

    assert [accuracy([0, 1, 2]), accuracy([0, 2, 1])] == ["100.0", "33.33"]


def test_an_interruption_promises_nothing_for_a_function(danaa, monkeypatch):
    def interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr("danaa.cli.commands.verify", interrupt)
    monkeypatch.setattr("os._exit", lambda status: status)
    assert "carries on" in danaa("verify", "--models", "tiny").err
    assert "scored afresh" in danaa("verify", "--models", "own.py:scores").err


def test_a_source_that_gives_percentages_or_only_its_answer():
    model = small_model()
    result = api.attack([picture(seed, 32) for seed in range(3)], model=model, **SMALL)

    def percent(images):
        return 100 * keras.ops.softmax(model(images / 127.5 - 1))

    def answer(images):
        return np.eye(10)[np.argmax(percent(images), 1)]

    scores = api.verify(result, models=[percent, answer])
    assert scores["percent"]["white_box"]
    assert "unknown_source" in [caveat["kind"] for caveat in scores["answer"]["caveats"]]


def test_equal_scores_for_a_rejected_image_are_no_success(colours, verify):
    rejecting = " * (abs(np.diff(images.astype(int)[:, 0, :4], axis=1)).sum((1, 2)) == 0)[:, None]"
    write_lines("own.py", ["import numpy as np", BY_COLOUR + rejecting])
    verify(*colours, "own.py:scores").refused("equal scores for every class")


def test_two_own_targets_that_disagree_on_the_base(colours):
    def right(images):
        return np.pad(images.mean(axis=(1, 2)), [(0, 0), (1, 1)])

    def shifted(images):
        return np.roll(right(images), -1, axis=1)

    labels = write_lines("own.txt", [1, 2, 3] * 2)
    with pytest.raises(ValueError, match="shifted and right disagree by one"):
        api.verify_folder("adv", "val", labels=labels, models=[shifted, right])

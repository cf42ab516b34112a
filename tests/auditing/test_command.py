"""From a model's file and a folder to the verdict, the files and the exit status."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import danaa as api
from danaa.auditing import white_box
from tests.conftest import pngs, read_csv, read_json, write_lines

from . import own
from .own import counts, kinds, verdict

FUNCTION = [
    "import numpy as np",
    "kernel, bias = np.load('weights.npz').values()",
    "scores = lambda images: images.reshape(len(images), -1) / 255 @ kernel + bias",
]


def attempts(found):
    return [(each["attack"], each["tried"]) for each in found["attempts"]]


def test_the_outputs_agree_and_name_the_classes(audit, danaa):
    shown = audit("--max_epsilon", "8,4/255", "--short_names", "Ours").ok().out
    found = verdict()
    clean, four, eight = counts(found)
    assert clean == 40 > four > eight > 0
    assert shown.startswith(
        f"Ours is right on 100.0% of 40 clean images, and on at most {2.5 * eight:.1f}%"
    )
    assert [float(row["accuracy"]) for row in read_csv("out/results.csv")] == [
        2.5 * four,
        2.5 * eight,
    ]
    assert [each["name"] for each in found["by_class"]] == own.NAMES
    assert sum(each["correct_under_attack"][1] for each in found["by_class"]) == eight
    assert {each["file"] for each in found["broken"].values()} == set(pngs("out"))
    assert len(found["broken"]) == 40 - eight
    assert danaa("report", "out").ok().out == shown
    assert api.read_results("out") == read_json("out/results.json")


def test_fail_under(audit):
    assert audit("--fail_under", "99%").status == 4
    percent = verdict()["curve"][-1]["accuracy"]["percent"]
    assert "Failed: 99% accuracy" in Path("out/report.html").read_text()
    assert "Passed" in audit("--fail_under", percent).ok().out
    assert audit("--fail_under", percent + 0.1).status == 4
    assert audit("--fail_under", percent, "--max_epsilon", "4,12").status == 4


def test_it_resumes_but_never_for_other_weights_or_images(audit, weights, monkeypatch):
    audit("--limit", 12).ok()
    attacked, attack = [], white_box.attack

    def watched(pipeline, stepper, batch, seed):
        attacked.extend(batch.names)
        return attack(pipeline, stepper, batch, seed)

    monkeypatch.setattr(white_box, "attack", watched)
    audit().ok()
    first = verdict()
    assert len(attacked) == 28
    lost, each = next(iter(first["broken"].items()))
    Path("out", each["file"]).unlink()
    attacked.clear()
    audit().ok()
    assert attacked == [lost] and verdict() == first

    shutil.copy(f"val/{lost}.png", Path("val", lost).with_name("new.png"))
    own.keras_model(weights, gain=2).save("own.keras")
    attacked.clear()
    audit().ok()
    assert len(attacked) == 41 and len(pngs("out/broken.1")) == len(first["broken"])


def test_transfer_is_a_trial_while_white_box_is_stronger(audit, tiny_models):
    audit(sources="tiny").ok()
    assert attempts(verdict())[-1] == ("transfer, fast", 4) and not kinds(verdict())
    audit("--transfer_all", "--limit", 4, sources="tiny").ok()
    assert attempts(verdict())[-1] == ("transfer, best", counts(verdict())[1])


@pytest.mark.filterwarnings("ignore::danaa.DanaaWarning")
def test_transfer_that_beats_white_box_means_masked_gradients(weights, tiny_models, monkeypatch):
    import keras

    monkeypatch.setattr(white_box, "_RESTARTS", ())  # Their random starts would do as well.
    stopped = keras.layers.Lambda(tf.custom_gradient(lambda x: (tf.identity(x), tf.zeros_like)))
    settings = {"input_range": (0, 1), "sources": "tiny", "max_epsilon": 64, "limit": 8}
    (found,) = api.audit(own.keras_model(weights, stopped), "val", **settings)["verdicts"]
    assert attempts(found)[-1] == ("transfer, best", 8) and kinds(found)["transfer_wins"]


def test_a_function_says_first_that_only_transfer_was_tried(audit, weights, tiny_models):
    own.torch_file(weights)
    name = f"{write_lines('plain.py', FUNCTION)}:scores"
    audit(model=name).refused("no gradient", "--sources")
    shown = audit("--limit", 4, model=name, sources="tiny").ok()
    assert shown.out.startswith("Only transfer was tried")
    assert attempts(verdict()) == [("transfer, best", 4)]
    assert "Transfer (best)" in shown.err
    assert "Transfer (best)" not in audit("--limit", 4, model=name, sources="tiny").ok().err


def test_a_slim_model(danaa, dataset):
    danaa("audit", "tiny", "--input_dir", dataset, "--sources", "none", "--max_epsilon", 16).ok()
    assert counts(verdict("outputs/audit-tiny"))[0] == 7 > counts(verdict("outputs/audit-tiny"))[1]


def test_a_damaged_image_is_left_out(audit):
    Path("val/ant/10.png").write_bytes(Path("val/ant/10.png").read_bytes()[:60])
    assert audit().status == 3
    assert counts(verdict())[0] == 39 and "left_out" in kinds(verdict())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max_epsilon", "0.03"], "write 7.65"),
        (["--max_epsilon", "1.5"], "whole grey levels"),
        (["--max_epsilon", "0"], "above 0"),
        (["--max_epsilon", "four"], "max_epsilon"),
        (["--fail_under", "0.9"], "write 90"),
        (["--labels", "none"], "needs labels"),
        (["--output_dir", "val/out"], "input folder"),
        (["--short_names", "other=x"], "own.keras@0:1"),
    ],
)
def test_refusals(audit, flags, words):
    audit(*flags).refused(words)

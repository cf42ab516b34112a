import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.conftest import ROOT, pixels_of, read_csv, read_json, tiny_labels
from tests.tiny import ARCHITECTURE, weights_of, write_checkpoint


def test_the_rates_are_those_of_the_saved_files(attack, verify, pictures):
    clean, labels = pictures[0], pictures[1].copy()
    labels[:2] = 500
    Path("data/labels.txt").write_text("".join(f"{label}\n" for label in labels))
    attack("--max_epsilon", 12).ok()
    outcome = verify("--models", "tiny", "adv_tiny").ok()
    adversarial = np.stack([pixels_of(f"adv/{number}.png") for number in range(1, 8)])
    (run,) = read_json("adv/results.json")["runs"]
    for variant, row, score in zip(
        ("", "adv"), read_csv("adv/results.csv"), run["scores"], strict=True
    ):
        before, after = tiny_labels(clean, variant), tiny_labels(adversarial, variant)
        assert (score["clean_predictions"], score["adversarial_predictions"]) == (
            before.tolist(),
            after.tolist(),
        )
        assert (row["images"], row["white_box"]) == ("7", str(not variant))
        expected = {
            "clean_accuracy": before == labels,
            "success_rate": after != labels,
            "flip_rate": after != before,
            "success_on_correct": (after != labels)[before == labels],
        }
        for column, outcomes in expected.items():
            assert float(row[column]) == pytest.approx(100 * outcomes.mean(), abs=0.005)
    pair = clean.astype("f"), adversarial.astype("f")
    assert run["perturbation"]["psnr"] == pytest.approx(
        np.mean(tf.image.psnr(*pair, 255)), rel=1e-5
    )
    assert run["perturbation"]["ssim"] == pytest.approx(
        np.mean(tf.image.ssim(*pair, 255)), abs=1e-4
    )
    assert "Tiny* " in outcome.out and "Largest perturbation 12 of 255 (budget 12)" in outcome.out


def test_earlier_results_are_kept(attack, verify):
    attack("--limit", 1).ok()
    Path("log.csv").write_text("mine")
    for model in ("tiny", "adv_tiny"):
        verify("--models", model, "--output_file", "log.csv").ok()
    assert Path("log.1.csv").read_text() == "mine"
    assert [read_csv(name)[0]["model"] for name in ("log.2.csv", "log.csv")] == ["tiny", "adv_tiny"]
    assert list(read_json("log.2.json")["weights"]) == ["tiny"]


def test_a_manifest_is_all_it_needs_even_after_a_move(attack, danaa, tiny_models, monkeypatch):
    monkeypatch.setattr("danaa.evaluation.choosing.PAPER_MODELS", ["inception_v3", "adv_tiny"])
    weights = tiny_models.rename(tiny_models.parent.parent / "elsewhere")
    attack("--checkpoint_dir", weights).ok()
    Path("moved").mkdir()
    for folder in ("adv", "data"):
        shutil.move(folder, "moved")
    outcome = danaa("verify", "--output_dir", "moved/adv").ok()
    assert [row["model"] for row in read_csv("moved/adv/results.csv")] == ["tiny", "adv_tiny"]
    assert "Not fetched: Inc-v3" in outcome.out and "danaa fetch inception_v3" in outcome.out


def test_no_labels_claim_no_accuracy(attack, verify):
    attack("--labels", "none").ok()
    assert "only the flip rate" in verify("--models", "tiny").ok().out
    (row,) = read_csv("adv/results.csv")
    assert row["clean_accuracy"] == row["success_rate"] == "" != row["flip_rate"]


def test_another_tools_folder(dataset, verify, pictures):
    Path("adv").mkdir()
    for name, index in (("2.png", 1), ("3.bmp", 2), ("5.png.png", 4), ("9.png", 0)):
        Image.fromarray(pictures[0][index] ^ (32 if name == "3.bmp" else 0)).save(f"adv/{name}")
    Path("adv/6.png").write_text("broken")
    verify("--models", "tiny").refused("give --ori_path")
    outcome = verify("--models", "tiny", "--ori_path", dataset)
    (run,) = read_json("adv/results.json")["runs"]
    assert outcome.status == 3
    assert (run["images"], run["missing"], run["extra"], list(run["damaged"])) == (
        ["2", "3", "5"],
        ["1", "4", "7"],
        ["9"],
        ["6"],
    )
    assert (
        run["labels"] == pictures[1][[1, 2, 4]].tolist()
        and run["scores"][0]["success_rate"]["total"] == 3
    )
    assert (
        "Largest perturbation 32 of 255 (OVER the budget of 16)" in outcome.out
        and "missing: 1, 4, 7" in outcome.out
    )


def test_changed_originals_are_refused(attack, verify, dataset):
    attack().ok()
    shutil.copy(dataset / "1.png", dataset / "2.png")
    verify("--models", "tiny").refused("2 changed")


def test_the_same_weights_under_two_names(attack, verify):
    attack("--limit", 1).ok()
    write_checkpoint(Path("checkpoints/adv_tiny.ckpt"), weights_of(ARCHITECTURE), 2, "AdvTiny")
    verify("--models", "tiny,adv_tiny").refused("one file is a copy")
    verify("--models", "adv_tiny").refused("one file is a copy")


def colour_model(size, low, high):
    """Its class is the brightest channel, or a fourth if all are dark: the range matters."""
    model = keras.Sequential(
        [keras.Input((size, size, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(4)]
    )
    model.set_weights([np.eye(3, 4), np.array([0, 0, 0, low + 0.7 * (high - low)])])
    return model


@pytest.mark.slow
def test_own_targets_with_their_own_classes_and_ranges(attack, verify, pictures):
    attack().ok()
    labels = np.c_[pictures[0].mean(axis=(1, 2)), np.full(7, 0.7 * 255)].argmax(1)
    assert 3 in labels and len(set(labels)) > 2
    Path("own.txt").write_text("".join(f"{label}\n" for label in labels))
    colour_model(64, 0, 1).save("own.keras")
    colour_model(32, -1, 1).export("saved", verbose=False)
    Path("own.py").write_text(
        "import numpy as np\n\ndef scores(images):\n"
        "    assert images.dtype == np.uint8 and images.shape[1:] == (299, 299, 3)\n"
        "    return np.c_[images.mean(axis=(1, 2)), np.full(len(images), 0.7 * 255)]\n"
    )
    models = ["own.keras@0:1", "saved@-1:1", "own.py:scores"]
    verify("--models", *models, "--labels", "own.txt").ok()
    assert [(row["model"], row["clean_accuracy"]) for row in read_csv("adv/results.csv")] == [
        (model, "100.0") for model in models
    ]
    verify("--models", "own.py:scores").refused("has 4 classes, but the labels are for ImageNet")
    verify("--models", "own.keras").refused("declare the input range")


def test_own_slim_checkpoints_with_1001_or_1000_classes(attack, verify):
    attack().ok()
    weights = weights_of(ARCHITECTURE)
    write_checkpoint(Path("same.ckpt"), weights, 2, "Mine")
    write_checkpoint(
        Path("short.ckpt"),
        {name: value[..., 1:] if "Logits" in name else value for name, value in weights.items()},
    )
    verify("--models", "tiny=same.ckpt", "tiny=short.ckpt").ok()
    rows = read_csv("adv/results.csv")
    assert [(row["clean_accuracy"], row["white_box"]) for row in rows] == [
        ("100.0", "True"),
        ("100.0", "True"),
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return images.mean(axis=(1, 2, 3))", "must give [images, classes]"),
        ("return images[:, 0, 0] * float('nan')", "NaN"),
        ("return 1 / 0", "own.py:2: ZeroDivisionError"),
    ],
)
def test_a_faulty_function(attack, verify, body, words):
    attack("--limit", 1).ok()
    Path("own.py").write_text(f"def scores(images):\n    {body}\n")
    verify("--models", "own.py:scores").refused(words)


def test_defenses_apply_to_clean_images_too(attack, verify, pictures):
    attack().ok()
    verify("--models", "tiny", "--defense", "bits:1", "--defense", "jpeg+resize_pad").ok()
    results = read_json("adv/results.json")
    scores = results["runs"][0]["scores"]
    assert [score["defense"] for score in scores] == ["", "bits:1", "jpeg:75+resize_pad:331"]
    assert (
        scores[1]["clean_predictions"]
        == tiny_labels((pictures[0] > 127) * 255).tolist()
        != scores[0]["clean_predictions"]
    )
    assert results["defenses"][1]["stages"][0] == {"name": "jpeg", "quality": 75}
    verify("--defense", "jpeg:0").refused("from 1 to 100")


def test_the_verdict_takes_the_worst_attack_for_each_image(dataset, danaa, pictures):
    clean, labels = pictures
    stranger = {
        index: next(other for other in range(7) if labels[other] != labels[index])
        for index in range(7)
    }
    for folder, fooled in (("a", [0, 1]), ("b", [1, 2])):
        Path(folder).mkdir()
        for index in range(7):
            Image.fromarray(clean[stranger[index] if index in fooled else index]).save(
                f"{folder}/{index + 1}.png"
            )
    outcome = danaa(
        "verify",
        "--adv_path",
        "a",
        "b",
        "--ori_path",
        dataset,
        "--models",
        "tiny",
        "--max_epsilon",
        255,
    ).ok()
    (verdict,) = read_json("a/results.json")["verdicts"]
    largest = max(run["perturbation"]["largest"] for run in read_json("a/results.json")["runs"])
    points = [(point["epsilon"], point["accuracy"]["count"]) for point in verdict["curve"]]
    assert (points[0], points[-1]) == ((0, 7), (largest, 4))
    assert "worst of 2 attacks" in outcome.out


def test_a_version_1_run_folder_opens_and_carries_on(attack, verify):
    """tests/data/manifest-v1.json is frozen: later releases must go on reading it."""
    attack("--limit", 2).ok()
    fresh, frozen = (
        read_json("adv/manifest.json"),
        (ROOT / "tests/data/manifest-v1.json").read_text(),
    )
    for name in "12":  # PNG bytes vary with zlib
        frozen = frozen.replace(f"SHA256 OF {name}.png", fresh["images"][name]["sha256"])
    Path("adv/manifest.json").write_text(frozen)
    assert "2 images" in verify("--models", "tiny").ok().out
    assert "Made 5 images" in attack().ok().out


def test_the_curve_places_another_tools_folders_by_their_real_size(attack, danaa, dataset):
    for epsilon in (2, 8):
        attack("--max_epsilon", epsilon, "--output_dir", f"e{epsilon}", "--limit", 2).ok()
        Path(f"e{epsilon}/manifest.json").unlink()
    danaa("verify", "--adv_path", "e8", "e2", "--ori_path", dataset, "--models", "tiny").ok()
    assert [point["epsilon"] for point in read_json("e8/results.json")["verdicts"][0]["curve"]] == [
        0,
        2,
        8,
    ]


def test_no_verdict_over_folders_whose_labels_differ(attack, verify, pictures):
    attack().ok()
    Path("mine.txt").write_text("".join(f"{label}\n" for label in [5, *pictures[1][1:]]))
    attack("--output_dir", "other", "--labels", "mine.txt").ok()
    assert "their labels differ for 1" in verify("other", "--models", "tiny").ok().out
    assert read_json("adv/results.json")["verdicts"] == []


def test_other_weights_under_the_sources_name_are_not_white_box(attack, verify):
    attack("--limit", 1).ok()
    tuned = write_checkpoint(Path("tuned.ckpt"), weights_of(ARCHITECTURE, "tuned"))
    assert "not marked white-box" in verify("--models", "tiny", "--checkpoint", tuned).ok().out
    assert read_csv("adv/results.csv")[0]["white_box"] == "False"


def test_outputs_never_displace_a_runs_files(attack, verify):
    attack("--limit", 1).ok()
    verify("--output_file", "adv/manifest.csv").refused("would pass for a manifest")
    verify("--report", "adv/1.png").refused("must end in")
    verify("--output_file", "o.csv", "--report", "o.json").refused("where the results go")


def test_a_reference_that_matches_nothing_is_reported(attack, verify):
    attack("--limit", 1).ok()
    Path("paper.csv").write_text("source,attack,Tiny\nTiny,NAA,50\n")
    assert "has no figure for" in verify("--models", "tiny", "--reference", "paper.csv").ok().err

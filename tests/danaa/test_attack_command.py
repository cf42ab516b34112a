import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program
from filelock import FileLock
from PIL import Image

from tests.conftest import ROOT, pixels_of, pngs, read_csv, read_json
from tests.tiny import ARCHITECTURE, picture, weights_of, write_checkpoint


def test_seven_images_in_batches_of_three(attack, pictures):
    outcome = attack("--batch_size", 3).ok()
    for number, clean in enumerate(pictures[0], 1):
        assert np.abs(pixels_of(f"adv/{number}.png") - clean).max() == 16
    manifest = read_json("adv/manifest.json")
    assert (manifest["format"], manifest["version"]) == ("danaa-run", 2)
    assert [image["label"] for image in manifest["images"].values()] == pictures[1].tolist()
    (source,), (invocation,) = manifest["sources"], manifest["invocations"]
    assert source["weights"]["path"] in outcome.err and "base 1" in outcome.err
    assert (invocation["status"], invocation["images_made"], invocation["batch_size"]) == (
        "finished",
        7,
        3,
    )


def test_a_resumed_or_sharded_run_gives_the_same_bytes(attack):
    attack("--batch_size", 3).ok()
    whole = pngs("adv")
    for name in ("2.png", "6.png"):
        Path("adv", name).unlink()
    assert "Made 2 images in adv; 5 were already there" in attack("--batch_size", 3).ok().out
    assert pngs("adv") == whole

    shutil.rmtree("adv")
    attack("--batch_size", 3, "--shard", "2/2").ok()
    assert sorted(pngs("adv")) == ["4.png", "5.png", "6.png", "7.png"]
    attack("--batch_size", 3, "--limit", 1).ok()
    attack("--batch_size", 3, "--shard", "1/2").ok()
    assert pngs("adv") == whole
    assert [each["shard"] for each in read_json("adv/manifest.json")["invocations"]] == [
        "2/2",
        "1/1",
        "1/2",
    ]


def test_draws_follow_the_seed_and_the_name_not_the_extension(attack, pictures):
    Path("other").mkdir()
    for name in ("0.png", "1.bmp"):
        Image.fromarray(pictures[0][0]).save(f"other/{name}")
    attack("--limit", 1, "--batch_size", 1).ok()
    attack("--input_dir", "other", "--output_dir", "named", "--batch_size", 1).ok()
    attack("--limit", 1, "--batch_size", 1, "--seed", 1, "--output_dir", "seeded").ok()
    assert pngs("adv")["1.png"] == pngs("named")["1.png"]
    assert pngs("adv")["1.png"] not in (pngs("named")["0.png"], pngs("seeded")["1.png"])


def test_zero_based_labels_give_the_same_images(attack, pictures):
    Path("zero.csv").write_text(
        "filename,label\n"
        + "".join(f"{n}.png,{label - 1}\n" for n, label in enumerate(pictures[1], 1))
    )
    attack().ok()
    assert "base 0" in attack("--labels", "zero.csv", "--output_dir", "zero").ok().err
    assert pngs("zero") == pngs("adv")
    attack("--labels", "zero.csv", "--label_base", 1, "--output_dir", "wrong").refused(
        "does not fit"
    )


def test_class_folders_odd_names_and_other_sizes(attack, danaa):
    names = ["n01443537/=1+1", "n01443537/<b>&_% 猫.v2", "n15075141/=1+1"]
    for seed, name in enumerate(names):
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seed, 500)[:350]).save(f"tree/{name}.JPEG")
    attack("--input_dir", "tree/", "--max_epsilon", 3.9).ok()
    assert sorted(pngs("adv")) == sorted(f"{name}.png" for name in names)
    for name in names:
        resized = np.asarray(
            Image.open(f"tree/{name}.JPEG").resize((299, 299), Image.Resampling.BILINEAR)
        )
        assert np.abs(pixels_of(f"adv/{name}.png") - resized).max() == 3
    danaa("verify", "--adv_path", "adv", "--models", "tiny").ok()
    assert read_csv("adv/results.csv")[0]["largest_perturbation"] == "3"
    assert read_json("adv/results.json")["runs"][0]["labels"] == [2, 2, 1000]


def test_epsilon_0_and_another_image_size(attack, danaa):
    attack("--max_epsilon", 0, "--image_size", 100).ok()
    assert np.array_equal(
        pixels_of("adv/1.png"),
        Image.open("data/images/1.png").resize((100, 100), Image.Resampling.BILINEAR),
    )
    assert (
        "Largest perturbation 0 of 255"
        in danaa("verify", "--adv_path", "adv", "--models", "tiny").ok().out
    )


def test_damaged_files_are_named_and_the_rest_done(attack, dataset):
    whole = (dataset / "2.png").read_bytes()
    (dataset / "2.png").write_bytes(whole[:600])
    (dataset / "5.png").write_text("not a picture")
    outcome = attack()
    assert outcome.status == 3 and "2 damaged" in outcome.out
    assert "2.png is damaged" in outcome.err and "5.png is damaged" in outcome.err
    assert len(pngs("adv")) == 5
    (dataset / "2.png").write_bytes(whole)
    assert "Made 1 images" in attack().out


def test_a_model_without_gradients_is_reported(attack):
    weights = weights_of(ARCHITECTURE)
    weights["Tiny/Logits/Logits/weights"] *= 0
    outcome = attack(
        "--checkpoint",
        write_checkpoint(Path("flat.ckpt"), weights),
        "--labels",
        "none",
        "--limit",
        2,
    ).ok()
    assert "nothing was attacked in: 1, 2" in outcome.err and "own predictions" in outcome.err
    assert np.array_equal(pixels_of("adv/1.png"), pixels_of("data/images/1.png"))


def test_ignored_flags_get_a_notice(attack):
    assert (
        "MIM ignores --ens, --layer_name"
        in attack("--attack_method", "mim", "--layer_name", "Mixed_2", "--limit", 1).ok().err
    )


def test_several_sources_each_at_its_layer(attack, danaa):
    attack("--model_name", "tiny,Tiny-adv", "--layer_name", ",Conv2d_1a_5x5").ok()
    assert [source["layer"] for source in read_json("adv/manifest.json")["sources"]] == [
        "Tiny/Tiny/Mixed_2/concat",
        "Tiny/Tiny/Conv2d_1a_5x5/Relu",
    ]
    danaa("verify", "--adv_path", "adv", "--models", "tiny,adv_tiny").ok()
    assert [row["white_box"] for row in read_csv("adv/results.csv")] == ["True", "True"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--attack_method", "DANA"], "nearest: DANAA"),
        (["--model_name", "inception_v5"], "nearest: inception_v"),
        (["--layer_name", "Mixed_3"], "nearest: Mixed_2"),
        (["--max_epsilon", "-1"], "from 0 to 255"),
        (["--scale", "nan"], "from 0 to 10"),
        (["--batch_size", "0"], "from 1 to"),
        (["--image_size", "10"], "from 75 to"),
        (["--shard", "0/2"], "K from 1 to N"),
        (["--max_eps", "3"], "nearest: --max_epsilon"),
        (["--attack_method", "DIM", "--image_resize", "200"], "must exceed"),
        (["--input_dir", "checkpoints"], "holds no images"),
        (["--input_dir", "nowhere"], "not a folder"),
        (["--output_dir", "data/images"], "is the input folder"),
        (["--output_dir", "data"], "holds images that no run"),
        (["--labels", "nowhere.csv"], "not a file"),
        (["--model_name", "resnet_v2_50"], "could not download"),
    ],
)
def test_refusals_come_before_any_output(attack, flags, words):
    attack(*flags).refused(words)
    assert not Path("adv").exists()


def test_two_files_with_one_name(attack, dataset):
    Image.open(dataset / "1.png").save(dataset / "1.jpg")
    attack().refused("1.jpg", "1.png", "share a name")


def test_another_run_in_the_folder_is_refused_by_its_difference(attack, dataset, pictures):
    attack("--limit", 3).ok()
    before = {path: path.read_bytes() for path in Path("adv").iterdir()}
    other = write_checkpoint(Path("other.ckpt"), weights_of(ARCHITECTURE, "other"))
    for flags, words in [
        (["--max_epsilon", 8], "max_epsilon is 16.0 there, 8.0 here"),
        (["--seed", 1], "seed is 0 there"),
        (["--precision", "bfloat16"], "precision is float32 there"),
        (["--attack_method", "NAA"], "attack is DANAA there"),
        (["--checkpoint", other], "weights is"),
        (["--labels", "none"], "labels is given there"),
    ]:
        attack(*flags).refused(words)
    Image.fromarray(pictures[0][0] ^ 1).save(dataset / "1.png")
    attack().refused("input differs for 1")
    (dataset / "1.png").unlink()
    attack().refused("its inputs include 1")
    assert {path: path.read_bytes() for path in Path("adv").iterdir()} == before


def test_only_other_shards_may_join_a_live_run(attack):
    attack("--limit", 1).ok()
    with FileLock("adv/.shard-1-of-2-over-7.lock"):
        for shard in ("1/1", "1/2", "2/3"):
            attack("--shard", shard).refused("another process")
        attack("--shard", "2/2").ok()


def test_a_full_disk_leaves_nothing_half_written(attack, monkeypatch):
    calls, fsync = iter(range(100)), os.fsync

    def filling(descriptor):
        if next(calls) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        attack().refused("No space left")
    assert sorted(pngs("adv")) == ["1.png", "2.png"] and not list(Path("adv").glob("*.partial"))
    attack().ok()
    attack("--output_dir", "whole").ok()
    assert pngs("adv") == pngs("whole")


def test_out_of_memory_names_the_batch_size(attack, monkeypatch):
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr(Program, "__call__", exhausted)
    attack().refused("out of memory", "--batch_size")


def test_a_newer_manifest_is_left_alone(attack):
    Path("adv").mkdir()
    Path("adv/manifest.json").write_text('{"format": "danaa-run", "version": 3}')
    attack().refused("upgrade danaa")


@pytest.mark.parametrize(
    "command", [["run_attack.py"], ["verify_defense.py"], ["-m", "danaa", "reproduce"]]
)
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command, "--help"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--checkpoint_dir" in done.stdout
    assert "tensorflow" not in done.stderr and "numpy" not in done.stderr


def test_models_lists_what_is_on_disk_and_the_layers(danaa, tiny_models):
    listing = danaa("models").ok().out
    assert str(tiny_models / "tiny.ckpt") in listing and "IncRes-v2-adv-3*" in listing
    assert "Mixed_2* " in danaa("models", "tiny").ok().out

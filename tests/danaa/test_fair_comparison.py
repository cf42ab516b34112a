"""Equal cost, one table across folders, paired tests, the L2 budget and Admix's pool."""

import re
from pathlib import Path

import numpy as np
import pytest
from danaa.attacks.scaling import Scale
from danaa.checkpoints.archives import cache_dir
from scipy import stats

from tests.conftest import only_run, pixels_of, pngs, read_csv, read_json, save, write_lines

MODELS = "--models", "tiny,adv_tiny"


def manifest(folder="adv"):
    return read_json(f"{folder}/manifest.json")


def test_equal_cost_scales_each_attack_to_one_budget(danaa, dataset):
    flags = (
        "--sources",
        "tiny",
        *MODELS,
        "--input_dir",
        dataset,
        "--limit",
        2,
        "--output_dir",
        "out",
    )
    attacks = "--attacks", "MI-FGSM,PGN,DANAA"
    danaa("reproduce", *flags, *attacks, "--equal_cost", 20).ok()
    plain, pgn, ours = (run for run in read_json("out/results.json")["runs"])
    assert plain["attack"]["options"]["num_iter"] == plain["cost"]["passes"] == 20
    assert (pgn["attack"]["options"]["samples"], pgn["cost"]) == (1, plain["cost"])
    assert 0.93 < ours["cost"]["gflop"] / plain["cost"]["gflop"] <= 1
    assert 5 < ours["attack"]["options"]["ens"] < 20
    assert Path("out/tiny/PGN_equal_cost=20/1.png").exists()
    assert "Settings other than the defaults for PGN: samples 1" in Path("out/table.md").read_text()
    assert 'alt="Success rate against cost, at epsilon 16"' in Path("out/report.html").read_text()
    danaa("reproduce", *flags, *attacks, "--equal_cost", 20, "--num_iter", 3).refused("only one")
    danaa("reproduce", *flags, "--attacks", "SIM", "--equal_cost", 2).refused(
        "cannot take one step"
    )


@pytest.fixture
def folders(attack, pictures):
    """Two of our runs, and another tool's."""
    attack("--attack_method", "MI-FGSM", "--max_epsilon", 64).ok()
    attack("--attack_method", "NAA", "--max_epsilon", 64, "--output_dir", "naa").ok()
    for number, pixels in enumerate(pictures[0], 1):
        save(pixels, f"theirs/{number}.png", 64)
    return "naa", "theirs", "--ori_path", "data/images", "--max_epsilon", 64


def test_one_table_across_folders_with_a_mean_and_paired_tests(danaa, verify, folders):
    flags = *folders, *MODELS, "--defense", "bits:4", "--output_file", "all.md"
    verify(*flags, "--baseline", "naa").ok()
    results = read_json("all.json")
    table = Path("all.md").read_text().split("###")[1]
    assert re.findall(r"^\| (\S+) \| (\S+) \|", table, re.M)[2:] == [
        ("Tiny", "MI-FGSM"),
        ("Tiny", "NAA"),
        ("unknown", "theirs"),
    ]
    ours, naa, _ = results["runs"]
    first, second = (
        np.not_equal(run["scores"][0]["adversarial_predictions"], run["labels"])
        for run in (ours, naa)
    )
    test = results["paired_tests"][0]
    only = [int((first & ~second).sum()), int((second & ~first).sum())]
    assert (test["runs"], [test["only_first"], test["only_second"]]) == (["adv", "naa"], only)
    assert test["p_value"] == (stats.binomtest(only[0], sum(only)).pvalue if sum(only) else 1)
    assert (
        "theirs"
        in danaa("report", "all.json", "--baseline", "mi-fgsm").ok().out.split("Each run")[1]
    )
    verify(*flags, "--baseline", "BSR").refused("none of these", "MI-FGSM, NAA, theirs")


def test_other_budgets_and_other_images_are_kept_apart(attack, verify):
    attack("--max_epsilon", 64).ok()
    attack("--max_epsilon", 48, "--output_dir", "less").ok()
    attack("--max_epsilon", 64, "--seed", 1, "--limit", 3, "--output_dir", "few").ok()
    verify("less", *MODELS, "--baseline", "adv").refused("the same goal and budget")
    out = verify("few", *MODELS).ok().out
    assert "DANAA in few" in out and "seeds" not in out


def test_an_l2_budget_holds_in_the_saved_files(attack, verify, dataset):
    attack(
        "--norm", "l2", "--max_epsilon", 1500.5, "--attack_method", "MI-FGSM", "--alpha", 900
    ).ok()
    lengths = [
        np.linalg.norm(pixels_of(f"adv/{n}.png") - pixels_of(dataset / f"{n}.png"))
        for n in range(1, 8)
    ]
    assert 1400 < min(lengths) <= max(lengths) <= 1500.5
    assert f"{max(lengths):g} in L2 (budget 1500.5)" in verify("--models", "tiny").ok().out
    assert read_csv("adv/results.csv")[0]["norm"] == "l2"
    assert not only_run()["perturbation"]["over_budget"]
    verify("--models", "tiny", "--max_epsilon", 1000).ok()
    assert len(only_run()["perturbation"]["over_budget"]) == 7 and only_run()["scores"][0]["void"]
    attack("--max_epsilon", 200, "--attack_method", "MI-FGSM").refused("norm is l2 there")
    attack("--output_dir", "plain").ok()
    assert "different norms" in verify("plain", "--models", "tiny").ok().out
    Path("adv/manifest.json").unlink()
    verify("--ori_path", dataset, "--models", "tiny", "--norm", "l2").refused("needs --max_epsilon")


def test_admix_depends_on_no_batch_or_limit_and_records_its_pool(attack, dataset, pictures):
    flags = "--attack_method", "Admix", "--scales", 2, "--batch_size", 1
    attack(*flags).ok()
    attack(*flags, "--limit", 2, "--output_dir", "two").ok()
    assert pngs("two").items() <= pngs("adv").items()
    assert sorted(manifest("two")["attack"]["pool"]) == list("1234567")
    save(pictures[0][0], dataset / "7.png")
    attack(*flags, "--limit", 2, "--output_dir", "two").refused("the pool of images")


@pytest.mark.parametrize(
    ("preset", "passes"), [("quick", 13), pytest.param("best", 100, marks=pytest.mark.slow)]
)
def test_a_preset_takes_the_steps_that_fit_its_cost(danaa, dataset, preset, passes):
    flags = "attack", "--model_name", "tiny", "--input_dir", dataset, "--limit", 1, "--output_dir"
    danaa(*flags, "one", "--attack_method", "I-FGSM", "--num_iter", 1).ok()
    danaa(*flags, "adv", "--preset", preset).ok()
    assert 0.8 * passes < manifest()["cost"]["gflop"] / manifest("one")["cost"]["gflop"] <= passes
    assert manifest()["attack"]["options"] == manifest()["attack"]["defaults"]


def test_a_presets_steps_are_counted_once_for_each_source(danaa, dataset, monkeypatch):
    counted = []
    monkeypatch.setattr(Scale, "steps", lambda *_: counted.append(1) or len(counted))
    flags = "attack", "--preset", "quick", "--input_dir", dataset, "--limit", 1, "--model_name"
    write_lines(cache_dir() / "preset_steps.jsonl", ["5", "[1, 2]", '{"cut": '])
    runs = {"first": ["tiny"], "again": ["tiny"], "other": ["adv_tiny"]}
    for folder, source in runs.items():
        danaa(*flags, *source, "--output_dir", folder).ok()
    assert [manifest(each)["attack"]["options"]["num_iter"] for each in runs] == [1, 1, 2]

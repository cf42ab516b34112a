"""A run's outputs are what their content says, and results survive what happens to the disk."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.conftest import only_run, pixels_of, pngs, read_csv, read_json, save


def spoil(folder):
    Path(folder, "2.png").write_bytes(Path(folder, "2.png").read_bytes()[:600])
    shutil.copy("data/images/5.png", Path(folder, "5.png"))


def test_cut_off_and_replaced_outputs_are_named_and_made_again(attack, verify):
    attack().ok()
    whole = pngs("adv")
    spoil("adv")
    outcome = verify("--models", "tiny")
    assert outcome.status == 3 and "replaced since the attack: 5" in outcome.out
    assert (list(only_run()["damaged"]), len(only_run()["images"])) == (["2"], 5)
    assert "Made 2 images" in attack().ok().out
    assert whole.items() <= pngs("adv").items()
    assert Path("adv/.replaced/5.1.png").read_bytes() == Path("data/images/5.png").read_bytes()


def test_an_output_saved_again_without_loss_is_still_the_runs(attack):
    attack("--limit", 1).ok()
    save(pixels_of("adv/1.png"), "adv/1.png")
    assert "Made 0 images" in attack("--limit", 1).ok().out


@pytest.mark.slow
def test_a_spoilt_output_changes_no_table(reproduce):
    reproduce("--attacks", "NAA,DANAA").ok()
    spoil(next(Path("out/tiny").glob("NAA*")))
    reproduce("--attacks", "NAA,DANAA").ok()
    assert Path("out/table.md").read_text() == Path("out/table.1.md").read_text()
    assert len(read_json("out/results.json")["paired_tests"]) == 2


def test_rates_on_different_images_are_not_ranked(reproduce, danaa):
    reproduce("--attacks", "MIM,DANAA").ok()
    assert r"\textbf" in Path("out/table.tex").read_text()
    results = read_json("out/results.json")
    results["runs"][0]["images"][0] = "another"
    Path("mixed.json").write_text(json.dumps(results))
    danaa("report", "mixed.json", "--output_file", "mixed.tex").ok()
    assert r"\textbf" not in Path("mixed.tex").read_text()
    assert (
        "different images, budgets or target classes are not ranked"
        in Path("mixed.tex").read_text()
    )


def test_a_setting_that_the_manifest_lacks_had_its_default(attack):
    attack("--limit", 2).ok()
    manifest = read_json("adv/manifest.json")
    del manifest["attack"]["options"]["momentum"]
    Path("adv/manifest.json").write_text(json.dumps(manifest))
    attack("--momentum", 0.5).refused("momentum is 1.0 there, 0.5 here")
    assert "Made 5 images" in attack().ok().out


def test_a_full_disk_costs_neither_the_table_nor_earlier_results(attack, verify, monkeypatch):
    attack().ok()
    verify("--models", "tiny").ok()
    before = {path: path.read_bytes() for path in Path("adv").glob("results*")}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "Tiny-adv" in verify("--models", "adv_tiny").refused("No space left").out
    assert {path: path.read_bytes() for path in Path("adv").glob("results*")} == before


@pytest.mark.parametrize(
    ("suffix", "start"), [("tex", "% Needs"), ("md", "### DANAA"), ("html", "<!doctype")]
)
def test_an_output_files_suffix_names_its_format(attack, verify, suffix, start):
    attack("--limit", 2).ok()
    verify("--models", "tiny", "--output_file", f"r.{suffix}").ok()
    assert Path(f"r.{suffix}").read_text().startswith(start)
    assert read_csv("r.csv")[0]["model"] == "tiny"


def test_files_that_cannot_be_written_stop_before_scoring(attack, verify):
    attack("--limit", 1).ok()
    verify("--models", "tiny", "--output_file", "r.xlsx").refused("must end in")
    outcome = verify("--models", "tiny", "--report", "data/labels.txt/r.html").refused("--report")
    assert "Scoring" not in outcome.err

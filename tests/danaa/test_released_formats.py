"""What release 0.2.0 stored must open in every later release."""

import shutil
from pathlib import Path

import pytest

import danaa as api
from tests.conftest import QUICK, ROOT, only_run, pngs, read_csv, read_json
from tests.tiny import probabilities_of

FROZEN = ROOT / "tests" / "data" / "release-0.2.0"


@pytest.fixture
def resume(tiny_models, danaa):
    shutil.copytree(FROZEN, ".", dirs_exist_ok=True)
    return lambda: danaa("attack", *QUICK, "--input_dir", "data/images", "--output_dir", "adv")


def holds(new, old):
    """Whether everything in `old` is in `new`, unchanged."""
    if isinstance(old, dict):
        return all(holds(new.get(key), value) for key, value in old.items() if key != "version")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=True))
    return new == old


@pytest.mark.parametrize("folder", ["adv", "reproduce"])
def test_results_open_whole(folder):
    upgraded = api.read_results(FROZEN / folder)
    assert upgraded["version"] == 2 and holds(upgraded, read_json(FROZEN / folder / "results.json"))


def test_old_results_are_shown_with_todays_caveats(danaa):
    shown = danaa("report", FROZEN / "reproduce").ok().out
    assert "57.1*" in shown and "void: 7 of 7 images are unchanged" in shown
    danaa("report", FROZEN / "adv", "--output_file", "again.csv").ok()
    assert holds(read_csv("again.csv"), read_csv(FROZEN / "adv" / "results.csv"))


def test_an_old_folder_verifies_as_it_did(resume, verify):
    verify("--models", "tiny", "adv_tiny", "--defense", "jpeg:75").ok()
    assert holds(only_run()["scores"], only_run(FROZEN / "adv")["scores"])
    assert Path("adv/results.1.json").read_bytes() == (FROZEN / "adv/results.json").read_bytes()


def test_an_old_folder_carries_on_and_keeps_its_record(resume, verify):
    assert "Made 4 images in adv; 3 were already there" in resume().ok().out
    assert pngs(FROZEN / "adv").items() <= pngs("adv").items()
    old, new = (read_json(folder / "manifest.json") for folder in (FROZEN / "adv", Path("adv")))
    assert holds(new["invocations"][:1], old["invocations"]) and holds(new["images"], old["images"])
    assert all(image["output_sha256"] for image in new["images"].values())
    assert "7 images" in verify("--models", "tiny").ok().out


def test_without_hashes_an_output_is_judged_by_its_budget(resume, verify):
    shutil.copy("adv/1.png", "adv/2.png")
    assert "replaced since the attack: 2" in verify("--models", "tiny").out
    assert "Made 5 images" in resume().ok().out


def test_an_old_folders_source_is_known_in_a_function(resume):
    results = api.verify_folder("adv", models=[probabilities_of()])
    assert results["runs"][0]["scores"][0]["white_box"]

"""A user's own classes, in `attack` and `verify` as in `audit`."""

import json
import shutil
from pathlib import Path

import pytest

from danaa.inputs.class_names import stated_names
from danaa.messages import InputError
from tests.conftest import QUICK, only_run, read_json, write_lines

from . import own
from .own import NAMES, counts, verdict

OWN = "own.keras@0:1"


@pytest.fixture
def attack_own(danaa, weights):
    usual = "--model_name", OWN, "--attack_method", "PGD", "--input_dir", "val"
    return lambda *flags: danaa("attack", *usual, "--output_dir", "adv", *flags)


def rename(*pairs):
    for old, new in pairs:
        Path("val", old).rename(Path("val", new))


def named_classes():
    (score,) = only_run()["scores"]
    assert score["clean_accuracy"]["percent"] == 100
    return [each["name"] for each in score["by_class"]]


def test_class_folders(attack_own, verify):
    attack_own("--target_class", "BEE", "--max_epsilon", 64).ok()
    assert read_json("adv/manifest.json")["labels"]["class_names"] == NAMES
    assert "Accuracy (%) by class" in verify("--models", OWN).ok().out
    assert named_classes() == NAMES and set(only_run()["scores"][0]["adversarial_predictions"]) == {
        3
    }


@pytest.mark.parametrize("header", [["file,class"], ["Photo;Species"], []])
def test_names_in_a_table(attack_own, verify, header):
    mark = ";" if ";" in "".join(header) else ","
    rows = [f"{path.name}{mark}{path.parent.name}" for path in sorted(Path("val").glob("*/*"))]
    for path in [*Path("val").glob("*/*")]:
        path.rename(Path("val", path.name))
    attack_own("--labels", write_lines("mine.csv", header + rows[::-1])).ok()
    verify("--models", OWN).ok()
    assert named_classes() == NAMES


def test_a_slip_in_a_name_makes_no_class(attack_own):
    rows = [f"{path.name},{path.parent.name}" for path in sorted(Path("val").glob("*/*"))]
    attack_own("--labels", write_lines("mine.csv", [*rows[:-1], f"{rows[-1]}."])).refused("'cat.'")


def test_numbers_with_a_file_of_names(attack_own, verify):
    rename(*((name, str(number)) for number, name in enumerate(NAMES)))
    attack_own("--class_names", write_lines("names.txt", "wxyz")).ok()
    verify("--models", OWN).ok()
    assert named_classes() == [*"wxyz"]


def test_another_order_is_refused_until_it_is_stated(attack_own, audit):
    rename(("ant", "bug"))
    attack_own().refused("orders its classes otherwise", "bee for bug")
    audit().refused("--class_names")
    audit("--class_names", write_lines("names.txt", ["Zebra", "bug", "bee", "cat"])).ok()
    assert counts(verdict())[0] == 40


def test_a_missing_class_needs_the_names(audit):
    shutil.rmtree("val/ant")
    audit().refused("has 4 classes", "Zebra, bee, cat")
    audit("--class_names", write_lines("names.txt", NAMES)).ok()
    assert counts(verdict())[0] == 30
    Path("val/ant").mkdir()
    audit().ok()
    assert counts(verdict())[0] == 30


@pytest.mark.parametrize("order", [sorted, list])
def test_numbered_folders_go_by_number_or_by_sorting(danaa, order):
    pixels, labels, weights = own.problem(classes=12, each=2)
    own.save_folders(pixels, labels, order(map(str, range(12))))
    own.keras_model(weights).save("own.keras")
    danaa("audit", OWN, "--input_dir", "val", "--sources", "none", "--output_dir", "out").ok()
    assert counts(verdict())[0] >= 22


@pytest.mark.parametrize("layout", ["named", "numbered", "wordnet", "table"])
def test_they_are_never_taken_for_imagenets(danaa, weights, tiny_models, verify, layout):
    others = {"numbered": "0123", "wordnet": ["n01440764", "n02102040", "n02979186", "n03000684"]}
    rename(*zip(NAMES, others.get(layout, NAMES), strict=True))
    rows = [
        f"{path.name},{NAMES.index(path.parent.name)}"
        for path in Path("val").glob("*/*")
        if layout == "table"
    ]
    flags = ["--labels", write_lines("mine.csv", rows), "--label_base", 0] if rows else []
    danaa("attack", *QUICK, "--input_dir", "val", "--output_dir", "adv", "--limit", 8, *flags).ok()
    assert (read_json("adv/manifest.json")["labels"] is None) == (layout != "wordnet")
    verify("--models", OWN).ok()
    assert only_run()["labels"] == [
        int(name.split("/")[1]) // 10 + 1 for name in only_run()["images"]
    ]
    verify("--models", "tiny").ok()
    assert (only_run()["labels"] is None) == (layout != "wordnet")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.txt", "\ufeffsea lion\r\ncat, tabby\r\n\r\nñu\r\n"),
        ("a.txt", "0 sea lion\n1 cat, tabby\n2 ñu"),
        ("a.csv", 'id,name\n3,ñu\n1,sea lion\n2,"cat, tabby"\n'),
        ("a.csv", 'sea lion,"cat, tabby",ñu'),
        ("a.json", json.dumps(["sea lion", "cat, tabby", "ñu"])),
        ("a.json", json.dumps({"ñu": 2, "sea lion": 0, "cat, tabby": 1})),
        ("a.json", json.dumps({"id2label": {"0": "sea lion", "2": "ñu", "1": "cat, tabby"}})),
    ],
)
def test_files_of_names(file, text):
    Path(file).write_bytes(text.encode())
    assert stated_names(file) == ("sea lion", "cat, tabby", "ñu")


def test_a_gap_in_their_numbers_is_refused():
    with pytest.raises(InputError, match="no gap"):
        stated_names(write_lines("a.txt", ["0 cat", "2 dog"]))


def test_fail_under_in_verify(attack_own, verify, danaa):
    attack_own("--max_epsilon", 8).ok()
    assert verify("--models", OWN, "--fail_under", 99).status == 4
    assert "Passed" in verify("--models", OWN, "--fail_under", 5).ok().out
    assert verify("--models", OWN, "--fail_under", 5, "--labels", "none").status == 4
    shutil.copytree("adv", "part", ignore=shutil.ignore_patterns("[123]?.png"))
    shown = danaa("verify", "--adv_path", "part", "--models", OWN, "--fail_under", 26)
    assert shown.status == 4 and "of 40 images (30 are left out)" in shown.out
    # A void folder is left out of the verdict, but must not be passed over here.
    shutil.copytree("val", "same")
    shown = verify("same", "--ori_path", "val", "--models", OWN, "--fail_under", 5)
    assert shown.status == 4 and "is void" in shown.out

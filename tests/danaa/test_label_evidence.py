"""Which labels a command takes, in each layout, and when it stops instead."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from danaa.inputs.classes import wordnet_labels
from tests.conftest import only_run, pngs, read_csv, read_json, save, write_lines

WORDNET = {label: name for name, label in wordnet_labels().items()}


@pytest.fixture
def lay_out(tiny_models, varied):
    """Save originals under these names, and another tool's outputs. Return the true labels."""

    def run(names, outputs=None, suffix=".png"):
        for pixels, name, output in zip(varied[0], names, outputs or names, strict=False):
            save(pixels, f"set/val/{name}{suffix}")
            if output:
                save(pixels, f"adv/{output}.png", 2)
        return varied[1][: len(names)].tolist()

    return run


@pytest.fixture
def score(verify):
    return lambda *flags: verify("--ori_path", "set/val", "--models", "tiny", *flags)


def labels_by_name():
    return dict(zip(only_run()["images"], only_run()["labels"], strict=True))


def test_a_label_file_that_was_corrected_after_the_attack(attack, verify, pictures):
    write_lines("data/labels.txt", [500, *pictures[1][1:]])
    attack().ok()
    write_lines("data/labels.txt", pictures[1])
    assert "the labels changed since the attack" in verify("--models", "tiny").ok().out
    assert only_run()["labels"] == pictures[1].tolist()
    assert read_csv("adv/results.csv")[0]["clean_accuracy"] == "100.0"


@pytest.mark.parametrize("nearer", ["predictions.txt", "target_class.csv", "my_classes.csv"])
def test_a_nearer_file_that_is_not_the_truth(lay_out, score, nearer):
    labels = lay_out("abcd")
    rows = [f"{name},{label}" for name, label in zip("abcd", labels, strict=True)]
    write_lines("set/labels.csv", ["ImageId,TrueLabel", *rows])
    write_lines(f"set/val/{nearer}", [*rows[:3], "d,505"])
    if nearer == "my_classes.csv":
        score().refused("labels.csv", nearer, "give different labels")
    else:
        score().ok()
        assert only_run()["labels"] == labels


@pytest.mark.parametrize("fault", ["missing", "extra"])
@pytest.mark.parametrize("line", [1, 7, 13])
def test_a_line_too_few_or_too_many(lay_out, score, attack, fault, line):
    labels = lay_out([str(number) for number in range(1, 17)])
    labels[line - 1 : line] = [] if fault == "missing" else [labels[line - 1]] * 2
    write_lines("set/labels.txt", [*labels, 5, 6])
    score().refused("is shifted", fault)
    attack("--input_dir", "set/val", "--output_dir", "new").refused("is shifted", fault)


def test_one_adversarial_image_does_not_settle_the_base(lay_out, score):
    names = [str(number) for number in range(1, 17)]
    labels = lay_out(names, ["1", *[None] * 15])
    labels[0] -= 1  # The model errs on this image, by one class.
    write_lines("set/labels.txt", labels)
    score().ok()
    assert (only_run()["label_base"], only_run()["labels"]) == (1, labels[:1])
    for name in names[1:]:
        Path(f"set/val/{name}.png").unlink()
    score().refused("cannot tell the base")


@pytest.mark.parametrize("layout", ["folders", "table"])
def test_a_limit_spreads_over_classes_and_grows_by_adding(attack, varied, layout):
    names = {}
    for pixels, label in zip(varied[0][:4], varied[1], strict=False):
        for copy in range(3):
            name = f"{WORDNET[label]}/{copy}" if layout == "folders" else str(len(names) + 1)
            save(pixels, f"set/val/{name}.png")
            names[f"{name}.png"] = label
    if layout == "table":
        write_lines("set/labels.txt", names.values())
    attack("--input_dir", "set/val", "--limit", 4).ok()
    assert sorted(names[name] for name in pngs("adv")) == sorted(varied[1][:4])
    assert "Made 4 images" in attack("--input_dir", "set/val", "--limit", 8).ok().out
    assert sorted(names[name] for name in pngs("adv")) == sorted([*varied[1][:4]] * 2)


def test_a_limit_keeps_the_first_of_a_shuffled_set(attack):
    attack("--limit", 3).ok()
    assert sorted(pngs("adv")) == ["1.png", "2.png", "3.png"]


VALIDATION = [f"ILSVRC2012_val_{number:08}" for number in range(1, 7)]
LAYOUTS = {
    "LOC_val_solution.csv": lambda pairs: [
        "ImageId,PredictionString",
        *(f"{name},{WORDNET[n]} 5 5 90 90 {WORDNET[n]} 1 2 3 4 " for name, n in pairs[::-1]),
    ],
    "imagenet_2012_validation_synset_labels.txt": lambda pairs: [WORDNET[n] for _, n in pairs],
    "val/metadata.jsonl": lambda pairs: [
        json.dumps({"file_name": f"{name}.png", "label": label - 1}) for name, label in pairs
    ],
}


@pytest.mark.parametrize("file", LAYOUTS)
def test_imagenets_usual_label_files(lay_out, score, file):
    labels = lay_out(VALIDATION)
    write_lines(f"set/{file}", LAYOUTS[file](list(zip(VALIDATION, labels, strict=True))))
    for flags in ([], ["--labels", f"set/{file}"]):
        score(*flags).ok()
        assert only_run()["labels"] == labels


def test_the_devkits_class_order_stops(lay_out, score):
    lay_out(VALIDATION)
    file = write_lines("set/ILSVRC2012_validation_ground_truth.txt", [11, 22, 33, 44, 55, 66])
    score().refused("another order")
    score("--labels", file).refused("another order")
    score("--labels", shutil.move(file, "renamed.txt"), "--label_base", 1).refused("another order")


def test_class_folders_named_by_number(lay_out, score, varied):
    names = [f"{label - 1}/{index}" for index, label in enumerate(varied[1][:6])]
    labels = lay_out(names)
    score().ok()
    assert labels_by_name() == dict(zip(names, labels, strict=True))


def test_numbered_folders_that_are_no_classes(lay_out, score):
    lay_out(["2023/a", "2023/b", "2024/c"])
    assert "not taken for labels" in score().ok().err
    assert only_run()["labels"] is None


def test_flat_outputs_of_originals_in_class_folders(lay_out, score, varied):
    names = [f"{WORDNET[label]}/p{index}" for index, label in enumerate(varied[1][:4])]
    labels = lay_out(names, ["p0", "p1", "p2", "p3"])
    score().ok()
    assert labels_by_name() == dict(zip(names, labels, strict=True))
    save(varied[0][5], f"set/val/{WORDNET[labels[1]]}/p0.png")
    score().refused("p0.png could be made from")


def test_a_table_in_an_old_encoding(lay_out, score):
    names = ["señor", "b", "c"]
    labels = lay_out(names)
    rows = [f"{name}.png,{label}" for name, label in zip(names, labels, strict=True)]
    write_lines("set/labels.csv", ["filename,label", *rows], "cp1252")
    if (outcome := score()).status:
        outcome.refused("encoding", "UTF-8")
    else:
        assert labels_by_name() == dict(zip(names, labels, strict=True))


def test_the_authors_commands_in_their_own_layout(danaa, dataset, tiny_models, pictures):
    dataset.parent.rename("dataset")
    Path("dataset/labels.txt").rename("labels.txt")
    tiny_models.rename("models")
    flags = ["--model_name", "tiny", "--attack_method", "DANAA", "--ens", 2, "--scale", 0.25]
    flags += ["--layer_name", "Tiny/Tiny/Mixed_2/concat"]
    danaa("attack", *flags, "--output_dir", "./outputs/DANAA/").ok()
    images = read_json("outputs/DANAA/manifest.json")["images"].values()
    assert np.array_equal([image["label"] for image in images], pictures[1])
    flags = ["--ori_path", "./dataset/images/", "--output_dir", "./outputs/DANAA/"]
    danaa("verify", *flags, "--models", "tiny", "adv_tiny").ok()
    assert [row["images"] for row in read_csv("outputs/DANAA/results.csv")] == ["7", "7"]


@pytest.mark.parametrize(
    "edit",
    [lambda rows: rows[:5] + rows[10:] + [5] * 5, lambda rows: rows[:2] + rows[3:11] + rows[10:]],
    ids=["five lines lost", "one lost and a later one doubled"],
)
def test_longer_shifts_and_those_that_end(lay_out, score, edit):
    write_lines("set/labels.txt", edit(lay_out([str(number) for number in range(1, 17)])))
    score().refused("is shifted")


@pytest.mark.parametrize(
    ("classes", "accuracy"), [(2, 0.6), (10, 0.3), (10, 0.9), (1000, 0.01), (1000, 0.7)]
)
@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_models_own_errors_are_no_shift(classes, accuracy, is_ordered):
    from danaa.inputs.shifts import find_shift

    random = np.random.default_rng(0)
    for count in [20, 200, 5000] * 5:
        labels = random.integers(0, classes, count)
        labels = np.sort(labels) if is_ordered else labels
        errors = (labels + random.choice([-2, -1, 1, 2, 77], count)) % classes
        predicted = np.where(random.random(count) < accuracy, labels, errors)
        if not is_ordered or accuracy > 0.5:
            assert find_shift(labels.tolist(), np.arange(count), predicted) is None


def test_labels_that_mix_both_bases_or_are_not_declared(lay_out, score):
    names = [str(number) for number in range(1, 17)]
    labels = lay_out(names)
    write_lines("set/val/mine.csv", map("{},{}".format, names, labels, strict=True))
    assert "nothing but its nearness" in score().ok().out
    mixed = write_lines("mixed.txt", [*labels[:13], *(label - 1 for label in labels[13:])])
    assert "may mix both bases" in score("--labels", mixed).ok().out


def test_a_copied_project_reads_its_own_labels(attack, danaa, pictures):
    attack().ok()
    for folder in ("data", "adv"):
        shutil.copytree(folder, f"copy/{folder}")
    write_lines("copy/data/labels.txt", [500, *pictures[1][1:]])
    danaa("verify", "--adv_path", "copy/adv", "--models", "tiny").ok()
    assert only_run("copy/adv")["labels"][0] == 500

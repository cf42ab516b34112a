"""TransferAttack's protocol, without its models."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from danaa.attacks.threat import Threat
from PIL import Image

from danaa.attack_choice import named_attack
from danaa.paper import protocols
from tests.conftest import pixels_of, read_json, shared

V1, V2 = "timm:resnet50.tv_in1k", "timm:resnet50.tv2_in1k"
RULES = protocols.protocol_called("transferattack")


def under_protocol(name, targeted=False, source=V2):
    attack = RULES.tuned(named_attack(name, Threat(targeted)))
    return RULES.on_source(attack, [SimpleNamespace(name=source)])


def test_its_settings_replace_the_authors():
    for name in RULES.attacks(False):
        options = under_protocol(name).options
        steps = 20 if name == "MEF" else 10
        assert (options["num_iter"], options["alpha"], options["clip_steps"]) == (steps, 1.6, 1)
        assert options.get("true_label", 1) == 1 and options.get("zero", -1) == -1
    assert [under_protocol(name).layer_name for name in ("BFA", "NAA", "ILA", "DANAA-BSR")] == [
        "layer2.1",
        "layer1",
        "layer3.0",
        "layer2",
    ]
    assert under_protocol("BFA", source="inception_v4").layer_name is None
    assert under_protocol("OPS").views == 201
    targeted = under_protocol("MI-FGSM", targeted=True).options
    assert (targeted["num_iter"], targeted["alpha"]) == (300, 2)
    assert under_protocol("strong") == named_attack("strong")


def test_the_shipped_table_is_the_published_one():
    with shared("reference/transferattack.csv").open(encoding="utf-8") as file:
        published = {(row["mode"], row["attack"]): row for row in csv.DictReader(file)}
    theirs = {"DI-FGSM": "DIM", "TI-FGSM": "TIM", "OPS": "OPS (10x20, earlier row)"}
    for row in protocols._published():
        goal, name, _ = row.pop("goal"), row.pop("attack"), row.pop("differs")
        assert len(row) == 8 and row.items() <= published[goal, theirs.get(name, name)].items()


def test_only_the_same_weights_and_algorithm_are_comparable():
    alike = {
        (each.source, each.attack, each.target)
        for each in RULES.references()
        if not each.differences
    }
    assert (V2, "BSR", "timm:vgg16.tv_in1k") in alike
    assert {source for source, _, _ in alike} == {V2}
    assert not {"NAA", "FIA", "DANAA", "Admix"} & {attack for _, attack, _ in alike}
    assert not {V1, "timm:mobilenetv2_100.ra_in1k"} & {target for _, _, target in alike}


def test_models_that_cannot_be_fetched_are_named(monkeypatch):
    pytest.importorskip("timm")
    monkeypatch.setattr(
        "danaa.models.python_models.can_be_fetched",
        lambda name: ".tv2" not in name and "pit" not in name,
    )
    with pytest.warns(match="stands in"):
        found, absent = RULES.at_hand(RULES.models)
    assert (found[0], len(found), absent) == (V1, 7, [V2, "timm:pit_b_224.in1k"])


def test_a_run_is_resized_as_it_does_and_set_beside_its_table(
    reproduce, danaa, dataset, monkeypatch
):
    monkeypatch.setattr(protocols, "_RESNET_V2", "tiny")
    monkeypatch.setattr(protocols, "_COLUMNS", {"tiny": "ResNet-50"})
    flags = "--protocol", "transferattack", "--attacks", "MI-FGSM,NAA", "--limit", 3
    out = reproduce(*flags, "--max_epsilon", 64).ok().out
    assert "measured / published" in out and "/ 99.9" in out and "/ 84.7" in out
    assert "not comparable: another algorithm (it has no momentum and no noise)" in out
    assert "not comparable: other images" in out and "DANAA minus NAA" not in out
    results = read_json("out/results.json")
    folder = results["runs"][0]["adv_path"]
    resized = np.asarray(Image.open(dataset / "1.png").resize((224, 224)), int)
    assert np.abs(pixels_of(f"{folder}/1.png") - resized).max() == 13  # two steps of 6.4
    danaa("verify", "--adv_path", folder, "--models", "tiny").ok()
    assert read_json(f"{folder}/results.json")["runs"][0]["perturbation"]["largest"] == 13

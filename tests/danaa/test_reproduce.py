import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from danaa.attacks.registry import make_attack
from danaa.checkpoints.catalogue import MODELS, PAPER_MODELS
from danaa.nets.architectures import ARCHITECTURES

from danaa.defaults import PAPER_ATTACKS, PAPER_SOURCES
from danaa.inputs.images import BUNDLED_PHOTOS
from danaa.models.slim import SlimModel
from danaa.paper.grid import sharing_weights, variants
from danaa.reports.layout import Cell, Table
from danaa.reports.text import csv_text, latex, markdown
from tests.browser import in_browser, program
from tests.conftest import QUICK, read_csv, read_json
from tests.tiny import weights_of, write_checkpoint

ODD_NAME = "<b>&_%#$~^{x} 猫"


def test_the_table_seeds_and_paired_test(reproduce):
    outcome = reproduce("--attacks", "MIM,naa,DANAA", "--seeds", 2, "--max_epsilon", 6).ok()
    assert (
        "Downloads: none" in outcome.err
        and "1 sources x 6 attack settings x 7 images" in outcome.err
    )
    tidy = read_csv("out/results.csv")
    assert len(tidy) == 12 and {row["num_iter"] for row in tidy} == {"2"}
    for row in read_csv("out/table.csv"):
        rates = [
            float(each["success_rate"])
            for each in tidy
            if (each["attack"], each["title"]) == (row["Attack"], "Tiny-adv")
        ]
        assert float(row["Tiny-adv"]) == pytest.approx(np.mean(rates), abs=0.01)
        assert f"{np.mean(rates):.1f} ± {np.std(rates, ddof=1):.1f}" in outcome.out
    results = read_json("out/results.json")
    rate = {(row["attack"], row["seed"], row["model"]): float(row["success_rate"]) for row in tidy}
    assert len(results["paired_tests"]) == 4
    for test in results["paired_tests"]:
        cell = str(test["seed"]), test["model"]
        assert test["difference"] == pytest.approx(
            rate[("DANAA", *cell)] - rate[("NAA", *cell)], abs=0.02
        )
    trained = [
        test["difference"] for test in results["paired_tests"] if test["model"] == "adv_tiny"
    ]
    assert results["claims"][0]["mean"] == pytest.approx(np.mean(trained))
    assert "The paper claims mean +7.1, maximum +9.0. The comparison does not hold" in outcome.out


def test_a_reference_is_shown_with_why_it_does_not_hold(reproduce):
    Path("paper.csv").write_text("source,attack,Tiny\nTiny,NAA,50\n")
    shown = reproduce("--attacks", "NAA", "--reference", "paper.csv").ok().out
    assert "beside the reference" in shown and "does not hold: other images" in shown


@pytest.mark.slow
def test_it_loads_each_target_once_and_carries_on(reproduce, monkeypatch):
    loads, load = [], SlimModel.classifier
    monkeypatch.setattr(
        SlimModel, "classifier", lambda self, device: loads.append(self.name) or load(self, device)
    )
    reproduce("--attacks", "MIM,FDA").ok()
    assert loads == ["tiny", "adv_tiny"]
    next(Path("out/tiny").glob("FDA*/3.png")).unlink()
    reproduce("--attacks", "MIM,FDA").ok()
    assert len(loads) == 2
    assert [
        read_json(path)["invocations"][-1]["images_made"]
        for path in sorted(Path("out/tiny").glob("*/manifest.json"))
    ] == [1, 0]
    assert read_csv("out/results.csv") == read_csv("out/results.1.csv")


@pytest.mark.slow
def test_runs_that_share_weights_equal_lone_runs_and_carry_on(reproduce, danaa, dataset):
    flags = ["--attacks", "DANAA,DANAA-PI", "--sweep", "max_epsilon=4", "--precision", "float32"]
    reproduce(*flags).ok()
    runs = {
        "DANAA": ["DANAA"],
        "DANAA-PI": ["DANAA-PI"],
        "DANAA-PI_max_epsilon=4": ["DANAA-PI", "--max_epsilon", 4],
    }
    folders = {name: Path("out/tiny", f"{name}_num_iter=2_ens=2") for name in runs}

    def pngs(folder):
        return {path.name: path.read_bytes() for path in folder.glob("*.png")}

    together = {name: pngs(folder) for name, folder in folders.items()}
    for name, attack in runs.items():
        danaa(
            "attack",
            *QUICK,
            "--input_dir",
            dataset,
            "--output_dir",
            name,
            "--attack_method",
            *attack,
        ).ok()
        assert len(together[name]) == 7 and together[name] == pngs(Path(name))

    for folder, lost in zip(folders.values(), (1, 2), strict=False):
        sorted(folder.glob("*.png"))[lost].unlink()
    reproduce(*flags).ok()
    assert {name: pngs(folder) for name, folder in folders.items()} == together
    assert [
        read_json(folder / "manifest.json")["invocations"][-1]["images_made"]
        for folder in folders.values()
    ] == [1, 1, 0]


def test_only_runs_with_one_path_share_weights():
    grid = variants(
        [*map(make_attack, ["DANAA", "DANAA-TI", "DANAA-DI", "NAA", "FDA", "FDA-PI"])],
        {},
        ["lr=0.1"],
        [0, 1],
    )
    attacks = dict(enumerate(each.attack for each in grid))
    groups = [[each.name for each in alike.values()] for alike in sharing_weights(attacks)]
    assert [group for group in groups if len(group) > 1] == [["DANAA", "DANAA-TI"]] * 4
    assert sum(map(len, groups)) == len(grid)


def test_sweeps_cover_the_attacks_that_read_the_option():
    grid = variants([*map(make_attack, ["MIM", "NAA", "DANAA"])], {}, ["lr", "scale=0.1,0.25"], [0])
    assert [each.attack.name for each in grid if each.in_table] == ["MIM", "NAA", "DANAA"]
    assert sorted(each.attack.options["lr"] for each in grid if "lr" in each.sweeps) == [
        0,
        0.00025,
        0.001,
        0.0025,
        0.01,
        0.025,
    ]
    assert [each.folder_name for each in grid if "scale" in each.sweeps] == [
        "DANAA",
        "NAA_scale=0.1",
        "NAA_scale=0.25",
        "DANAA_scale=0.1",
    ]
    (swept,) = [
        each
        for each in variants([*map(make_attack, ["fast"])], {}, ["max_epsilon=8"], [0])
        if not each.in_table
    ]
    assert swept.attack == make_attack("fast", {"max_epsilon": 8})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sweep", "lrr"], "nearest: lr"),
        (["--sweep", "lr=a"], "write numbers"),
        (["--sweep", "probb"], "none of these attacks"),
        (["--defense", "resize_pad:224"], "must exceed"),
        (["--models", "data/labels.txt@0:1"], "failed at"),
        (["--seed", 1, "--seeds", 2], "not both"),
        (["--labels", "none"], "needs labels"),
        (["--models", "resnet_v2_50"], "could not download"),
    ],
)
def test_refusals_come_before_the_work(reproduce, flags, words):
    reproduce(*flags).refused(words)
    assert not Path("out").exists()


def compile_latex(table):
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}\input{{{table}}}\end{{document}}"
    )
    done = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "paper.tex"],
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_users_text_stays_text():
    table = Table(
        "t", ["Model", "[x]"], [[Cell(ODD_NAME + "|\\"), Cell("1.0", best=True, starred=True)]]
    )
    assert csv_text([["=1+1", "@a", -1.5]]) == "'=1+1,'@a,-1.5\n"
    assert r"| \<b\>\&\_%\#\$\~^{x} 猫\|\\ | **1.0**\* |" in markdown(table)
    assert r"\textless{}b\textgreater{}\&\_\%\#\$" in latex(table) and r"\textbf{1.0}$^*$" in latex(
        table
    )


@pytest.mark.slow
def test_the_latex_compiles_and_the_page_opens_in_chromium(reproduce, dataset):
    Path(f"{ODD_NAME}.py").write_text(
        "scores = lambda images: images.reshape(len(images), -1)[:, :1000]\n"
    )
    (dataset / "1.png").rename(dataset / f"0{ODD_NAME}.png")
    labels = Path("data/labels.txt").read_text().split()
    Path("l.csv").write_text(
        "".join(
            f"{name},{label}\n"
            for name, label in zip([f"0{ODD_NAME}", *"234567"], labels, strict=True)
        )
    )
    reproduce(
        "--attacks",
        "NAA,DANAA",
        "--sweep",
        "lr=0,0.01",
        "--seeds",
        2,
        "--labels",
        "l.csv",
        "--models",
        f"{ODD_NAME}.py:scores",
    ).ok()
    compile_latex("out/table.tex")

    page = Path("out/report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:)', page)
    loaded = in_browser("out/report.html", "[...document.images].map(i => i.naturalWidth > 0)")
    assert loaded == [True] * (4 * 4)  # four pictures of four images
    assert "0&lt;b&gt;&amp;_%" in page and "<b>&" not in page


@pytest.mark.slow
def test_the_whole_grid_from_checkpoints_in_the_official_formats(danaa):
    for name in PAPER_MODELS:
        model = MODELS[name]
        weights = weights_of(ARCHITECTURES[model.architecture], name)
        file = (
            f"{name}/{name}"
            if model.adversarially_trained or "resnet_v2_1" in name
            else model.archive
            if name == "inception_resnet_v2"
            else name
        )
        write_checkpoint(
            Path(f"models_tf/{file}.ckpt"), weights, 2 if model.adversarially_trained else 1
        )
    Path("one").mkdir()
    shutil.copy(BUNDLED_PHOTOS / "cat.png", "one/1.png")
    Path("labels.txt").write_text("286\n")
    outcome = danaa(
        "reproduce", "--input_dir", "one", "--label_base", 1, "--ens", 1, "--num_iter", 1
    ).ok()
    shutil.rmtree("models_tf")

    table = read_csv("outputs/reproduce/table.csv")
    assert [(row["Source"], row["Attack"]) for row in table] == [
        (MODELS[source].title, attack) for source in PAPER_SOURCES for attack in PAPER_ATTACKS
    ]
    assert list(table[0])[2:] == [*(MODELS[name].title for name in PAPER_MODELS), "Caveats"]
    tidy = read_csv("outputs/reproduce/results.csv")
    assert len(tidy) == 4 * 12 * 9 and all(
        (row["white_box"] == "True") == (row["model"] == row["source"]) for row in tidy
    )
    assert {row["largest_perturbation"] for row in tidy} == {"16"}
    # Synthetic weights classify nothing, so no figure may stand, or be set beside a reference.
    assert {row["void"] for row in tidy} == {"True"} and "beside the reference" not in outcome.out
    assert "Success rate (%)" in Path("outputs/reproduce/report.html").read_text()
    compile_latex("outputs/reproduce/table.tex")

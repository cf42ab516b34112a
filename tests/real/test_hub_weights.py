import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from danaa.attacks.graphs import Program
from danaa.attacks.ops import from_pixels
from danaa.attacks.source import Source

import danaa
from danaa.inputs.images import BUNDLED_PHOTOS, read_image
from danaa.session import Session
from tests.auditing import own
from tests.conftest import ROOT, pixels_of, read_csv, save, shared, write_lines

pytestmark = pytest.mark.real
ONE_STEP = {"num_iter": 1, "alpha": 8}
FIRST_STEPS = {
    "MIM": (ONE_STEP, 0.995),
    "FDA": (ONE_STEP, 0.995),
    "FIA": (ONE_STEP | {"ens": 2, "probb": 1}, 0.995),
    "NAA": (ONE_STEP | {"ens": 5, "scale": 0}, 0.995),
    "DANAA": (ONE_STEP | {"ens": 3, "scale": 0}, 0.995),
    "NAAPI": ({"num_iter": 2, "alpha": 4, "ens": 2, "scale": 0}, 0.95),
}


@pytest.mark.parametrize("attack", FIRST_STEPS)
@pytest.mark.parametrize("source", ["inception_v4", "inception_resnet_v2"])
def test_the_first_step_is_the_authors(source, attack, monkeypatch):
    """Through the command, which has oneDNN's kernels on any CPU with AVX2."""
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    options, share = FIRST_STEPS[attack]
    save(cat := read_image(BUNDLED_PHOTOS / "cat.png"), "in/1.png")
    flags = {"input_dir": "in", "labels": write_lines("labels.txt", [286]), "label_base": 1}
    flags |= {"model_name": source, "attack_method": attack, "precision": "float32", **options}
    words = (f"--{name}={value}" for name, value in flags.items())
    subprocess.run([sys.executable, ROOT / "run_attack.py", *words, "--output_dir=a"], check=True)
    expected = np.load(ROOT / "tests" / "data" / "first_step" / f"{source}.npz")[attack]
    assert np.mean(np.abs(pixels_of("a/1.png") - cat - expected) <= 1) >= share


def test_clean_accuracy_on_the_nips_images():
    images, _ = danaa.read_images(shared("nips2017/images"))
    scores = danaa.verify(images, images, np.loadtxt(shared("nips2017/labels.txt"), int))
    accuracy = {model: score["clean_accuracy"]["percent"] for model, score in scores.items()}
    assert accuracy == pytest.approx({"inception_v4": 96.5, "inception_resnet_v2": 100}, abs=0.5)


@pytest.mark.skipif(not find_spec("timm"), reason="needs the timm extra")
def test_an_imported_resnet_takes_other_sizes_as_pytorchs_does():
    import timm
    import torch

    session = Session()
    network = session.model("timm:resnet18.a1_in1k").network(session.start(), "float32")
    source = Source(network, ["layer3"]).resized(1.05)
    assert source.input_shape == (240, 240, 3)  # At 232 its shortcut would halve 29 otherwise.
    pixels = read_image(BUNDLED_PHOTOS / "cat.png", (240, 240))[None]
    (ours,) = Program(lambda pixels: [source.features(from_pixels(pixels))])(pixels)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    normalised = (pixels / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    theirs = model(torch.tensor(normalised).float().permute(0, 3, 1, 2))[3].detach()
    assert np.allclose(ours, theirs.permute(0, 2, 3, 1), atol=1e-3)


@pytest.mark.skipif(not find_spec("timm"), reason="needs the timm extra")
def test_a_timm_source_is_imported_once_and_fools_pytorchs_own_copy(danaa, monkeypatch):
    name = "timm:resnet18.a1_in1k"
    flags = ["attack", "--model_name", name, "--preset", "fast", "--output_dir", "adv"]
    assert "Importing" in danaa(*flags, "--limit", 2).ok().err
    with monkeypatch.context() as patch:
        patch.setattr("danaa.models.python_models.Worker", None)
        assert "Made 2 images" in danaa(*flags).ok().out
    danaa("verify", "--adv_path", "adv", "--models", name).ok()
    (row,) = read_csv("adv/results.csv")
    assert (row["white_box"], row["flip_rate"], row["caveats"]) == ("True", "100.0", "")


@pytest.mark.skipif(not find_spec("timm"), reason="needs the timm extra")
def test_timms_port_of_the_source_is_white_box(danaa):
    danaa(
        "attack", "--attack_method", "MIM", "--num_iter", 2, "--limit", 1, "--output_dir", "a"
    ).ok()
    danaa(
        "verify", "--adv_path", "a", "--models", "timm:inception_v4.tf_in1k,timm:resnet18.a1_in1k"
    ).ok()
    assert [row["white_box"] for row in read_csv("a/results.csv")] == ["True", "False"]


def documented_commands(page):
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S
    )
    return [(language, code) for language, code in blocks if language in ("sh", "python")]


@pytest.mark.skipif(
    not (find_spec("timm") and find_spec("transformers")),
    reason="needs the timm and examples extras",
)
def test_the_page_on_your_own_model_with_pytorch_beside_tensorflow():
    shutil.copytree(ROOT / "examples", "examples")
    python = f"PYTHONPATH={shlex.quote(str(ROOT))} {shlex.quote(sys.executable)}"
    danaa_command = f'danaa() {{ {python} -m danaa "$@"; }}\n'
    for _, code in documented_commands("own-models.md"):
        subprocess.run(["bash", "-ec", danaa_command + code], check=True)
    rows = read_csv("outputs/strong/results.csv")
    plain = [row for row in rows if not row["defense"] and row["attack"] == "strong"]
    assert [row["model"] for row in plain] == [
        "examples/vit_target.py:scores",
        "timm:resnet50.a1_in1k",
    ]
    assert all(
        float(row["clean_accuracy"]) >= 50 and float(row["flip_rate"]) >= 50 for row in plain
    )
    assert "under the worst of 3 attacks" in Path("outputs/report.html").read_text()


def test_the_page_on_the_python_api():
    code = "\n".join(code for _, code in documented_commands("api.md"))
    shutil.copytree(BUNDLED_PHOTOS, "photos")
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "(4, 35, 35)" in done.stdout


def audit_own_models(command, environment):
    """A softmax Keras model and a PyTorch one, each in one command with the default transfer."""
    pixels, labels, weights = own.problem()
    own.keras_model(weights).save("own.keras")
    flags = ["--input_dir", own.save_folders(pixels, labels), "--output_dir", "out", "--fail_under"]
    for model, bar, status in ("own.keras@0:1", "50", 0), (own.torch_file(weights), "99", 4):
        done = subprocess.run([*command, "audit", model, *flags, bar], env=environment)
        assert done.returncode == status
        assert "Zebra" in Path("out/report.html").read_text()
        robust = own.exactly_robust(pixels, labels, weights, 4, "linf").sum()
        assert own.counts(own.verdict()) == [40, robust] and not own.kinds(own.verdict())


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job_from_an_install_beside_the_users_own_nets_and_attacks(origin, tmp_path):
    source, site, pip = (
        tmp_path / "source",
        tmp_path / "site",
        [sys.executable, "-m", "pip", "--quiet"],
    )
    files = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for file in filter(None, files.split("\0")):
        (source / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, source / file)
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        package = next(tmp_path.glob("*.whl"))
    else:
        for step in (
            ["init", "-q"],
            ["add", "-A"],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "all"],
        ):
            subprocess.run(["git", *step], cwd=source, check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, package], check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "danaa",
    }

    # An editable install in this environment would supply whatever the package lacks.
    for name in ("nets", "checkpoints", "attacks"):
        for file in (ROOT / name).rglob("*.py"):
            assert (site / "danaa" / file.relative_to(ROOT)).is_file()

    for theirs in ("nets/__init__.py", "checkpoints/__init__.py", "attacks.py"):
        Path(theirs).parent.mkdir(exist_ok=True)
        Path(theirs).write_text("raise RuntimeError('the user\\'s own module was imported')\n")
    environment = os.environ | {"PYTHONPATH": str(site)}
    for arguments in (
        ["attack", "--ens", "2", "--num_iter", "3", "--limit", "1"],
        ["verify", "--report", "page.html"],
    ):
        subprocess.run([site / "bin" / "danaa", *arguments], env=environment, check=True)
    assert [row["model"] for row in read_csv("outputs/DANAA-inception_v4/results.csv")] == [
        "inception_v4",
        "inception_resnet_v2",
    ]
    if origin == "wheel":
        shutil.copy(ROOT / "examples" / "drift_attack.py", ".")
        flags = "--sources inception_v4 --models inception_v4 --attacks drift_attack.py:Drift"
        flags += " --views 2 --sweep jitter=0.2 --num_iter 2 --limit 1 --input_dir"
        command = [site / "bin" / "danaa", "reproduce", *flags.split(), site / "danaa/data/photos"]
        subprocess.run(command, env=environment, check=True)
        rows = read_csv("outputs/reproduce/results.csv")
        assert [(row["jitter"], row["passes"]) for row in rows] == [("0.1", "5.0"), ("0.2", "5.0")]
        audit_own_models([site / "bin" / "danaa"], environment)
    script = (
        "import danaa, danaa.nets, numpy\n"
        f"assert danaa.nets.__file__.startswith({str(site)!r})\n"
        f"result = danaa.attack(danaa.read_images({str(BUNDLED_PHOTOS)!r})[0][:1], ens=1, "
        "num_iter=1)\n"
        "assert numpy.abs(result.images.astype(int) - result.clean).max() == 16\n"
    )
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

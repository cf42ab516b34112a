"""Users' attacks and defenses, through the commands and the API."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from danaa.attacks.registry import OPTIONS

import danaa as api
from danaa.cli.flags import build_parser
from danaa.defaults import TAKEN_NAMES
from tests.conftest import ROOT, only_run, pngs, read_csv, read_json, tiny_labels, write_lines
from tests.tiny import ARCHITECTURE, logits_with, weights_of

DRIFT, SMOOTH = "drift_attack.py:Drift", "smooth_attack.py:objective"
SIGNED = [
    "import utils",
    "from danaa.attacks import Method",
    "class Signed(Method):",
    "    layers = 0",
    "    def objective(self, task):",
    "        return lambda x, view: utils.SIGN * task.true_class(task.source.logits(view(x)))",
]


@pytest.fixture(autouse=True)
def examples(mirror):
    for name in ("drift_attack.py", "smooth_attack.py"):
        shutil.copy(ROOT / "examples" / name, name)


def test_the_released_example_runs_unchanged(attack):
    attack("--attack_method", f"{SMOOTH}-PD", "--limit", 1).ok()
    assert read_json("adv/manifest.json")["attack"]["name"] == "smooth_attack.objective-PD"
    # Without noise it is FIA without masking.
    attack("--attack_method", SMOOTH, "--scale", 0, "--output_dir", "smooth").ok()
    attack("--attack_method", "FIA", "--probb", 1, "--output_dir", "fia").ok()
    assert pngs("smooth") == pngs("fia")


def test_own_options_are_flags_and_the_file_is_part_of_the_run(attack, verify, danaa):
    flags = ["--attack_method", DRIFT, "--views", 2, "--jitter=0.05"]
    attack(*flags, "--limit", 2).ok()
    manifest = read_json("adv/manifest.json")
    assert manifest["attack"]["options"].items() >= {"views": 2, "jitter": 0.05}.items()
    assert manifest["sources"][0]["layer"].count("+") == 1
    assert manifest["cost"]["passes"] == 1 + 2 * 2
    attack(*flags, "--jiter", 1).refused("nearest: jitter")
    attack("--jitter", 1).refused("unknown argument")
    assert "deviation of their noise" in danaa("attack", "--attack_method", DRIFT, "-h").ok().out

    Path("drift_attack.py").write_text(Path("drift_attack.py").read_text().replace("-sum", "sum"))
    attack(*flags).refused("the attack's code is")
    Path("drift_attack.py").unlink()
    shown = verify("--models", "tiny", "--report", "page.html").ok().out
    assert "views 2, jitter 0.05" in shown and "Cost: 5 passes" in shown


@pytest.mark.slow
def test_an_own_option_is_swept_beside_a_built_in_attack(reproduce):
    flags = ["--attacks", "MIM", DRIFT, "--views", 2, "--sweep", "jitter=0.2", "--limit", 3]
    assert "Cost for each image" in reproduce(*flags).ok().out
    rows = [row for row in read_csv("out/results.csv") if row["model"] == "tiny"]
    assert [(row["attack"], row["jitter"], row["passes"]) for row in rows] == [
        ("MIM", "", "3.0"),
        ("drift_attack.Drift", "0.1", "5.0"),
        ("drift_attack.Drift", "0.2", "5.0"),
    ]


@pytest.mark.slow
def test_two_attack_files_keep_their_own_helpers(reproduce, attack):
    for folder, sign in (("down", -1), ("up", 1)):
        write_lines(f"{folder}/utils.py", [f"SIGN = {sign}"])
        write_lines(f"{folder}/{folder}.py", SIGNED)
    reproduce("--attacks", "down/down.py:Signed", "up/up.py:Signed", "--precision", "float32").ok()
    attack("--attack_method", "up/up.py:Signed", "--limit", 7).ok()
    down, up = map(pngs, sorted(Path("out/tiny").iterdir()))
    assert down != up == pngs("adv")
    write_lines("up/utils.py", ["SIGN = -1"])
    attack("--attack_method", "up/up.py:Signed").refused("the attack's code is")


def test_two_attacks_of_one_name(reproduce):
    Path("other").mkdir()
    shutil.copy("drift_attack.py", "other")
    reproduce("--attacks", DRIFT, f"other/{DRIFT}").refused("two attacks are called")


def test_a_fault_in_the_users_code_names_its_line(attack):
    write_lines("utils.py", ["SIGN = None"])
    attack("--attack_method", f"{write_lines('mine.py', SIGNED)}:Signed").refused("mine.py:6")
    assert not Path("adv").exists()


def test_an_object_in_the_api(tiny_models, pictures):
    def fade(task):
        return lambda images, view: -task.true_class(task.source.logits(view(images)))

    result = api.attack(pictures[0], model="tiny", attack_method=(fade, "TI"), num_iter=3)
    assert result.record["attack"]["name"].endswith("fade-TI")
    logits = logits_with(weights_of(ARCHITECTURE))
    assert (logits(result.images) < logits(result.clean))[range(7), pictures[1]].all()


def test_no_option_can_take_a_flags_or_a_columns_name(attack, verify):
    attack("--limit", 1).ok()
    verify("--models", "tiny").ok()
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {action.dest for name in ("attack", "reproduce") for action in commands[name]._actions}
    columns = {
        name for name in read_csv("adv/results.csv")[0] if not name.endswith(("low", "high"))
    }
    assert (flags | columns) - OPTIONS.keys() <= TAKEN_NAMES


def test_a_defense_from_a_file_is_chained_and_never_stale(attack, verify, pictures):
    attack().ok()
    for body, expected in (
        ("255 - x", 255 - pictures[0]),
        ("x[..., ::-1]", pictures[0][..., ::-1]),
    ):
        write_lines("mine.py", [f"defend = lambda x: {body}"])
        verify("--models", "tiny", "--defense", "mine.py:defend+bits:8").ok()
        defended = only_run()["scores"][1]
        assert defended["defense"] == "mine.py:defend+bits:8"
        assert defended["clean_predictions"] == tiny_labels(expected).tolist()
    write_lines("mine.py", ["defend = lambda x: x / 255"])
    verify("--models", "tiny", "--defense", "mine.py:defend").refused("must return uint8")


@pytest.mark.parametrize(("draws", "is_marked"), [("np.random", 0), ("np.random.default_rng()", 1)])
def test_a_random_defense_is_seeded_or_marked(attack, verify, draws, is_marked):
    attack("--limit", 2).ok()
    noise = f"{draws}.uniform(0, 4, x.shape).astype(np.uint8)"
    write_lines("mine.py", ["import numpy as np", f"defend = lambda x: x ^ {noise}"])
    verify("--models", "tiny", "--defense", "mine.py:defend").ok()
    assert [bool(score["self_disagreement"]) for score in only_run()["scores"]] == [0, is_marked]


def test_a_function_as_a_defense_in_the_api(tiny_models, pictures):
    def invert(batch):
        return 255 - batch

    scores = api.verify(pictures[0] ^ 1, pictures[0], models="tiny", defense=invert)
    assert np.array_equal(scores["tiny + invert"]["clean_predictions"], tiny_labels(~pictures[0]))


def test_an_edit_that_no_file_shows_and_unseeded_noise(dataset):
    def fade(task):
        return lambda x, view: task.true_class(task.source.logits(view(x) + shift()))

    def run(limit):
        flags = {"model_name": "tiny", "attack_method": fade, "num_iter": 1, "limit": limit}
        return api.attack_folder(dataset, "adv", **flags).made

    shift = lambda: 0.1  # noqa: E731
    assert (run(1), run(2)) == (1, 1)
    shift = lambda: 0.2  # noqa: E731
    with pytest.raises(ValueError, match="something that it reads, has changed"):
        run(3)
    shift = np.random.random
    with pytest.raises(ValueError, match="other pixels each time"):
        run(3)

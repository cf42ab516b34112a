import hashlib
import subprocess
import sys
from pathlib import Path

import pytest
from danaa.attacks.methods.mim import MIM
from danaa.attacks.options import SettingError
from danaa.attacks.plugins import find_attack
from danaa.attacks.registry import make_attack

ROOT = Path(__file__).parents[2]
MINE = """
from danaa.attacks import option
from danaa.attacks.methods.mim import MIM

class Mine(MIM):
    pull = option(0.5, "strength", 0, 1)
"""


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my-DI.py").write_text(MINE)
    return tmp_path / "my-DI.py"


def test_built_in_names_have_no_origin():
    attack = find_attack("naa-pd", {"ens": 2})
    assert attack == make_attack("NAA-PD", {"ens": 2}) and attack.origin is None
    with pytest.raises(SettingError, match=r"nearest: .*DANAA"):
        find_attack("DANA")


def test_the_released_example_is_found_by_its_file():
    path = ROOT / "examples" / "smooth_attack.py"
    attack = find_attack(f"{path}:objective-PD", {"scale": 0.1})
    assert (attack.name, attack.options["scale"]) == ("smooth_attack.objective-PD", 0.1)
    assert (attack.origin.spec, attack.origin.sha256) == (f"{path}:objective", sha256(path))


def test_an_edited_file_is_another_attack(file):
    before = find_attack(f"{file}:Mine")
    assert before == find_attack(f"{file}:Mine")
    file.write_text(MINE.replace("0.5", "0.6"))
    after = find_attack(f"{file}:Mine")
    assert (after.options["pull"], after.origin.sha256) == (0.6, sha256(file))
    assert before.origin.sha256 != after.origin.sha256


@pytest.mark.parametrize(
    ("content", "ending", "message"),
    [
        (MINE, "", "as FILE.py:NAME"),
        (MINE, ".py:Mine", "cannot read"),
        (MINE, ":Yours", "has no 'Yours'; it defines Mine$"),
        ("\nimport no_such_module", ":Mine", "my-DI.py, line 2: ModuleNotFoundError"),
        ("def (", ":Mine", "SyntaxError.*line 1"),
        (MINE.replace("0.5", "2.0"), ":Mine", "line 5: .*pull must be a number from 0 to 1"),
    ],
)
def test_files_that_cannot_be_used_are_explained(file, content, ending, message):
    file.write_text(content)
    with pytest.raises(SettingError, match=message):
        find_attack(f"{file}{ending}")


def test_an_entry_point_takes_modifiers_and_cannot_replace_a_built_in(tmp_path, monkeypatch):
    (tmp_path / "packaged_attack.py").write_text(MINE)
    (info := tmp_path / "packaged-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[danaa.attacks]\nmy-own = packaged_attack:Mine\nNAA = packaged_attack:Mine\ngone = a_b:C"
    )
    monkeypatch.syspath_prepend(tmp_path)
    attack = find_attack("my-own-TI", {"pull": 1})
    assert (attack.name, attack.options["pull"]) == ("my-own-TI", 1)
    assert attack.origin.sha256 == sha256(tmp_path / "packaged_attack.py")
    assert find_attack("NAA") == make_attack("NAA")
    with pytest.raises(SettingError, match="cannot be loaded from a_b:C"):
        find_attack("gone")


def objective(task):
    return MIM().objective(task)


def test_an_object_has_its_files_hash_if_it_has_a_file():
    attack = find_attack((objective, "PD"))
    assert (attack.name, attack.origin.sha256) == ("test_origins.objective-PD", sha256(__file__))
    assert find_attack(eval("lambda task: None")).origin.sha256 is None


def test_attacks_and_their_options_load_without_tensorflow(file):
    code = (
        "import sys; from danaa.attacks import cost, loop, plugins, registry, trial;"
        "[registry.option_help(name) for name in registry.OPTIONS];"
        "[plugins.find_attack(name).options for name in sys.argv[1:]];"
        "print({'tensorflow', 'numpy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, "strong", f"{file}:Mine-PD"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "set()"

"""The demo, the tests and the linters, each with its own set-up. Needs only Python.

python tasks.py demo          attack the bundled photos, and print the transfer table
python tasks.py test          the quick tier: offline once installed
python tasks.py test --all    also real weights, full-size networks, and timm
python tasks.py lint          ruff and mypy
python tasks.py peer          install torchattack, for the benchmarks
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
VERSION = (ROOT / ".python-version").read_text().strip()


def run(*arguments: object, folder: Path = ROOT) -> None:
    if status := subprocess.call([PYTHON, *map(str, arguments)], cwd=folder):
        sys.exit(status)


def has_version(python: object) -> bool:
    answer = subprocess.run([str(python), "--version"], capture_output=True, text=True, cwd=ROOT)
    return answer.stdout.startswith(f"Python {VERSION}.")


def make_environment() -> None:
    """The Python that runs this file may be one that TensorFlow has no wheel for."""
    if PYTHON.exists():
        if not has_version(PYTHON):
            sys.exit(f"{ENVIRONMENT} is not of Python {VERSION}; remove it, and run this again")
        return
    for python in sys.executable, shutil.which(f"python{VERSION}"):
        if python and has_version(python):
            subprocess.run([python, "-m", "venv", ENVIRONMENT], cwd=ROOT, check=True)
            return
    sys.exit(
        f"danaa needs Python {VERSION}, the latest that TensorFlow has wheels for; "
        f"run this with it, or put python{VERSION} on the PATH"
    )


def install(*extras: str) -> None:
    """Install into .venv, again only if setup.py has changed."""
    wanted = f".[{','.join(extras)}]" if extras else "."
    digest = hashlib.sha256(wanted.encode() + (ROOT / "setup.py").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{digest[:16]}"
    if not stamp.exists():
        make_environment()
        print(
            f"Installing {wanted} into {ENVIRONMENT}; this takes a few minutes, once.", flush=True
        )
        run("-m", "pip", "install", "--quiet", "--editable", wanted)
        stamp.touch()


def demo(arguments: list[str]) -> None:
    install(*(["gpu"] if shutil.which("nvidia-smi") and sys.platform == "linux" else []))
    photos = ROOT / "danaa" / "data" / "photos"
    run("run_attack.py", "--input_dir", photos, *arguments, "--output_dir", "outputs/demo")
    run("verify_defense.py", "--adv_path", "outputs/demo")


def install_torchattack(*arguments: str) -> None:
    """It is pure Python and runs on 3.14, but its metadata stops at 3.13."""
    options = "--quiet", "--no-deps", "--ignore-requires-python"
    run("-m", "pip", "install", *options, "torchattack==1.7.2", *arguments)


def peer(arguments: list[str]) -> None:
    install("timm")
    install_torchattack(*arguments)


def test(arguments: list[str]) -> None:
    everything = "--all" in arguments
    install("test", *(["timm", "examples"] if everything else []))
    if everything:
        install_torchattack()
    tier = [] if everything else ["-m", "not real and not slow"]
    run("-m", "pytest", "-q", *tier, *(each for each in arguments if each != "--all"))


def _only_source(folder: str, names: list[str]) -> list[str]:
    """Users may keep gigabytes of weights in checkpoints/."""
    return [name for name in names if Path(folder, name).is_file() and not name.endswith(".py")]


def lint(arguments: list[str]) -> None:
    install("test")
    run("-m", "ruff", "check", *arguments)
    run("-m", "ruff", "format", "--check")
    # mypy cannot follow the checkout's layout, so it gets the installed one.
    with tempfile.TemporaryDirectory() as scratch:
        package = shutil.copytree(ROOT / "danaa", Path(scratch, "danaa"))
        for name in ("nets", "checkpoints", "attacks"):
            shutil.copytree(ROOT / name, package / name, ignore=_only_source)
        options = "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"
        run("-m", "mypy", *options, "-p", "danaa", folder=Path(scratch))


if __name__ == "__main__":
    tasks = {"demo": demo, "test": test, "lint": lint, "peer": peer}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](sys.argv[2:])

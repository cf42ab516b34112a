"""Imports run only from higher layers to lower ones."""

import ast
from importlib.util import resolve_name

import pytest

from tests.conftest import ROOT

# From the lowest up. Names in one entry may not import each other.
LAYERS = [
    {"nets", "checkpoints", "attacks", "defaults", "limits", "processor"},
    {"messages", "parallel"},
    {"cards"},
    {"runtime", "storage", "worker", "inputs"},
    {"attack_choice", "records", "lanes"},
    {"probes", "reports"},
    {"models", "doctor"},
    {"session"},
    {"runs"},
    {"evaluation"},
    {"paper", "auditing"},
    {"api", "cli"},
    {"__init__", "__main__"},
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
FILES = [
    path.relative_to(ROOT)
    for top in ("nets", "checkpoints", "attacks", "danaa")
    for path in sorted((ROOT / top).rglob("*.py"))
]


def imported_by(parts, text):
    package = ".".join(["danaa", *parts[:-1]])
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def upward(parts, text):
    names = {name.split(".")[1] for name in imported_by(parts, text) if name.startswith("danaa.")}
    others = names - {parts[0], "__version__"}
    return {name for name in others if HEIGHTS[name] >= HEIGHTS[parts[0]]}


def test_no_import_runs_upward():
    found = {}
    for file in FILES:
        parts = file.with_suffix("").parts[file.parts[0] == "danaa" :]
        found[str(file)] = upward(parts, (ROOT / file).read_text(encoding="utf-8"))
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize("line", ["from ..runs import folders", "from .. import runs"])
def test_an_upward_import_would_be_seen(line):
    assert upward(("inputs", "images"), f"def late():\n    {line}") == {"runs"}

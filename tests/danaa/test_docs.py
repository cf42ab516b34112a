import re
import shlex

import pytest
from danaa.attacks.registry import OPTIONS, option_help

from danaa.cli.flags import build_parser
from tests.conftest import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_table_of_options_is_the_declared_one():
    for name, option in OPTIONS.items():
        assert f"| `--{name}` | {option_help(name)} | {option.low} to {option.high} |" in page(
            "usage.md"
        )


def test_the_page_on_attacks_shows_the_example_files():
    for name in ("drift_attack.py", "smooth_attack.py"):
        source = (ROOT / "examples" / name).read_text()
        assert source in page("extending.md") and len(source.splitlines()) < 40


def test_every_documented_command_is_understood():
    text = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    commands = re.findall(
        r"^ *danaa ((?:attack|audit|verify|reproduce|models|fetch) .*)",
        text.replace("\\\n", ""),
        re.M,
    )
    assert len(commands) > 15
    for command in commands:
        if "$" not in command and "..." not in command:
            assert build_parser().parse_args(shlex.split(command, comments=True)).command


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")
    ):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings
            ]

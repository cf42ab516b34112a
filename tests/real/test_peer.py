import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.conftest import ROOT

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not find_spec("torchattack"), reason="needs `python tasks.py peer`"),
]


def test_two_steps_agree_with_torchattacks():
    command = [sys.executable, "-m", "benchmarks.peer_agreement"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    shares = {name: float(percent) for name, percent in map(str.split, lines)}
    assert len(shares) == 5 and min(shares.values()) >= 95, shares

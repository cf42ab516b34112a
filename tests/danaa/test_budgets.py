from pathlib import Path

import numpy as np
import pytest

import danaa as api
from tests.conftest import pngs, read_json


@pytest.mark.parametrize("flags", [["--max_epsilon", 0.0627], ["--alpha", 0.0063]])
def test_a_budget_or_step_in_the_unit_range_stops(attack, reproduce, flags):
    attack(*flags).refused("grey levels")
    reproduce(*flags).refused("grey levels")
    assert not Path("adv").exists() and not Path("out").exists()


def test_the_api_and_sweeps_stop_too(reproduce, verify):
    reproduce("--sweep", "max_epsilon=0.0314,0.0627").refused("grey levels")
    verify("--max_epsilon", 0.0627).refused("write 16")
    with pytest.raises(ValueError, match="grey levels"):
        api.attack(np.full((1, 8, 8, 3), 9, np.uint8), model="tiny", max_epsilon=16 / 255)


def test_a_fraction_of_255_is_read_as_grey_levels(attack):
    attack("--max_epsilon", "8/255", "--alpha", "2/255").ok()
    attack("--max_epsilon", 8, "--alpha", 2, "--output_dir", "plain").ok()
    assert pngs("adv") == pngs("plain")
    assert read_json("adv/manifest.json")["attack"]["options"]["max_epsilon"] == 8

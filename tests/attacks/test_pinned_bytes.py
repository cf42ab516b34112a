"""Each attack's output, as release 0.2.0 gave it.

The pins use the small smooth net, where no gradient comes within rounding of zero, so that other
CPUs take the same signs. On a full-size image some may, and later steps spread the difference.
"""

import hashlib

import pytest
from danaa.attacks.registry import PRESETS, make_attack

from tests.attacks.running import SMALL, batch, program_of

PINS = {
    "MIM": "c5112748bcee5c36",
    "NRDM": "619613dae92f8e7c",
    "FDA": "e4ca838d5dd8aae0",
    "FIA": "4bce2573d6a4cd28",
    "NAA": "daa911dcb49331d1",
    "DANAA": "e99bf7a8327e6c07",
    "BFA": "fb133b1fde3cfeda",
    "OBFA": "778a5928402c0eeb",
    "MIM-PD-TI-AW": "4372e023109e2a7c",
    "NRDM-PD-TI-AW": "5b8de11585aaea67",
    "FDA-PD-TI-AW": "7bacc654839c042b",
    "FIA-PD-TI-AW": "195ad275cc65a856",
    "NAA-PD-TI-AW": "7d098e769abae2e3",
    "DANAA-PD-TI-AW": "7cb0e1a20b9aff4f",
    "BFA-PD-TI-AW": "c662e33ea8c88151",
    "OBFA-PD-TI-AW": "e0492f2ca5d647ef",
    "DANAA-DI": "554ba1ad5d383299",
    "DANAA-PI": "191b3c66f66ecf08",
    "DANAA-TI": "f3c3689df871cb6f",
    "DANAA-AW": "957634358c1c2417",
    "DANAA-PD": "f1987607465ca26e",
    "strong": "4589567e2de741eb",
    "fast": "92cd0694efaf7e24",
}


@pytest.mark.parametrize("name", PINS)
def test_the_bytes_are_those_of_the_release(name):
    attack = make_attack(name, {"eta": 2} if name in PRESETS else SMALL)
    adversarial, _ = program_of(attack)(*batch())
    assert hashlib.sha256(adversarial.tobytes()).hexdigest()[:16] == PINS[name]

import logging
import threading

import numpy as np
import pytest

from danaa.attack_choice import named_attack, with_options
from danaa.messages import log, moving_progress
from danaa.runs.attacker import Attacker
from danaa.runs.sources import Sources
from danaa.session import Session


@pytest.mark.parametrize("names", [["DANAA"], ["MI-FGSM"], ["NAA", "NAA-TI"]])
def test_passes_are_counted_up_to_the_images_of_the_job(tiny_models, pictures, names):
    session = Session(batch_size=2)
    attacker = Attacker(Sources(session, session.sources("tiny")), session, 3)
    attacks = [with_options(named_attack(name), {"ens": 5, "num_iter": 5}) for name in names]
    attacker.costs(attacks)
    positions = {str(number): number for number in range(3)}
    done = attacker.follower(attacks, positions)
    assert done() == 0
    list(attacker.attack(attacks, positions, lambda name: pictures[0][int(name)], None, np.asarray))
    assert done() == pytest.approx(3, rel=0.1)


def test_the_bar_moves_before_any_image_is_finished(capsys, caplog):
    caplog.set_level(logging.INFO, log.name)
    asked = threading.Event()
    with moving_progress("Attack", 4, lambda: asked.set() or 1.5):
        assert asked.wait(30)
    assert "38%" in capsys.readouterr().err

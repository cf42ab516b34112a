import numpy as np
from danaa.attacks.threat import Threat


def test_distance_is_the_largest_change_in_each_image():
    clean = np.zeros((2, 3, 3, 1), np.uint8)
    clean[0, 0, 0] = 255
    adversarial = np.full_like(clean, 7)
    assert Threat().budget.distance(adversarial, clean).tolist() == [248, 7]
    assert Threat().budget.distance(clean[1], adversarial[1]) == 7


def test_any_wrong_class_is_a_success():
    assert Threat().goal.fooled(np.array([1, 2]), np.array([1, 3])).tolist() == [False, True]

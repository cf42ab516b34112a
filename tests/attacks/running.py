"""Small inputs and options, and attacks run on them in TensorFlow and in NumPy."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from danaa.attacks.draws import image_keys
from danaa.attacks.graphs import Program
from danaa.attacks.loop import perturb
from danaa.attacks.registry import configure, make_attack
from danaa.attacks.threat import Threat

from tests.attacks.plain import SHAPE, Net, Plain, PlainMBFA

SMALL = {
    "ens": 3,
    "num_iter": 5,
    "alpha": 3.07,
    "image_resize": 14,
    "Tkern_size": 5,
    "eta": 2,
    "lr": 0.05,
    "momentum": 0.9,
    "samples": 2,
    "copies": 2,
    "scales": 2,
    "partners": 2,
    "noises": 2,
    "chains": 2,
    "base_iter": 3,
}
POOL = dict(enumerate(np.random.default_rng(9).integers(0, 256, (5, *SHAPE), np.uint8)))


def batch(seed=0, count=3, shape=SHAPE):
    random = np.random.default_rng(seed)
    return (
        random.integers(0, 256, (count, *shape), np.uint8),
        random.integers(0, 5, (count, 1), np.int32),
        image_keys(seed, map(str, range(count))),
    )


def sources(attack, nets=None):
    return [attack.source_for(net) for net in nets or [Net()]]


def program_of(attack, nets=None, xla=False):
    return Program(partial(perturb, attack, sources(attack, nets)), xla)


def small(name, targeted=False, norm="linf", **options):
    attack = replace(make_attack(name), threat=Threat(targeted, norm))
    return configure(replace(attack, pool=POOL) if attack.needs_pool else attack, SMALL | options)


def program(name, nets=None, xla=False, **options):
    return program_of(small(name, **options), nets, xla)


def plain_of(attack, net, pixels, labels, keys, twin=Plain):
    images = zip(pixels, labels[:, 0], keys, strict=True)
    return np.stack([twin(net, attack, *each).attack() for each in images])


def plain(name, *inputs, **options):
    attack = small(name, **options)
    return plain_of(
        attack, Net(), *inputs, twin=PlainMBFA if attack.method_name == "MBFA" else Plain
    )


def quick_only(names, *quick):
    """Test parameters, of which all but `quick` are left to the second tier."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]

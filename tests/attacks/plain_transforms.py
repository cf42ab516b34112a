"""SIM, Admix, SIA, BSR and OPS on one image, with slices and SciPy.

Each gives a function of an image in [-1, 1], and one that moves a plane of a layer's weights.
"""

from itertools import pairwise, product

import numpy as np
from scipy import fft, ndimage, stats


def same(values):
    return values


def back(function, x, gradient):
    """The gradient through a function that keeps channels apart, by finite differences."""
    if function is same:
        return gradient
    found, here = np.zeros_like(x), function(x)
    for place in np.ndindex(x.shape[:2]):
        nudged = x.copy()
        nudged[place] += 1e-6
        found[place] = ((function(nudged) - here) / 1e-6 * gradient).sum((0, 1))
    return found


def uniform(draws, *shape):
    return draws.uniform(shape)[0].numpy().astype(float)


def resized(x, *sides):
    zoom = [*np.divide(sides, x.shape[:2]), 1]
    return ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=True)


def rotated(x, radians, order=1):
    cos, sin, centre = np.cos(radians), np.sin(radians), (np.array(x.shape) - 1) / 2
    matrix = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    offset = centre - matrix @ centre + 1e-3 * (order == 0)  # Ties go up.
    return (
        ndimage.affine_transform(x, matrix, offset, order=order, mode="grid-constant")
        if x.size
        else x
    )


def split(x, shares, axis):
    return np.split(
        x, np.round(np.cumsum(shares) / sum(shares) * x.shape[axis])[:-1].astype(int), axis
    )


def shuffled(pieces, chances, axis):
    return np.concatenate([pieces[index] for index in np.argsort(chances)], axis)


def on_a_plane(function):
    return lambda plane: function(plane[..., None])[..., 0]


def sim(twin, copy, own, step, image):
    s, added = twin.s, 0
    if twin.has("Admix"):
        pool = list(twin.chosen.pool.values())
        partner = pool[int(uniform(step.at("partner", copy // s.scales)) * len(pool))]
        added = s.portion * (partner / 127.5 - 1 - s.zero)
    return lambda x: (x - s.zero + added) / 2 ** (copy % s.scales) + s.zero, same


def blocks(copy, own, image):
    fixed = image.branch("copy", copy)
    shares, order = 1 - uniform(fixed.at("cuts"), 2, 2), uniform(fixed.at("order"), 2, 2)
    angles = stats.truncnorm.ppf(uniform(own, 2, 2), -2, 2, scale=0.2)

    def move(x):
        rows = []
        for row, of_row in zip(split(x, shares[0], 0), angles, strict=True):
            rows.append(
                shuffled(
                    [*map(rotated, split(row, shares[1], 1), of_row, strict=True)], order[1], 1
                )
            )
        return shuffled(rows, order[0], 0)

    return move


def strips(count, own):
    draws = own.branch("strips")
    shares, order = (uniform(draws.at(purpose), 1 + count, count) for purpose in ("cuts", "order"))
    angles = np.radians(48 * uniform(draws.at("angles"), count) - 24)
    axis = int(uniform(draws.at("axis")) >= 0.5)

    def move(x):
        found = []
        for at, strip in enumerate(split(x, 1 + shares[0], axis)):
            parts = split(rotated(strip, angles[at]), 1 + shares[1 + at], 1 - axis)
            found.append(shuffled(parts, order[1 + at], 1 - axis))
        return shuffled(found, order[0], axis)

    return move


def bsr(twin, copy, own, step, image):
    move = strips(twin.s.strips, own) if twin.s.strips else blocks(copy, own, image)
    return lambda x: move(x - twin.s.zero) + twin.s.zero, on_a_plane(move)


def low_pass(x):
    waves = fft.dctn(x, axes=(0, 1))
    waves[len(x) - len(x) * 4 // 10 :] = waves[:, x.shape[1] - x.shape[1] * 4 // 10 :] = 0
    return fft.idctn(waves, axes=(0, 1))


def sia(twin, copy, own, step, image):
    draws, shape, edges = own.branch("blocks"), twin.x.shape, []
    for size, chances in zip(shape, uniform(draws.at("cuts"), 2, 2), strict=False):
        free = list(range(1, size))
        edges.append([0, *sorted(free.pop(int(chance * len(free))) for chance in chances), size])
    chosen = (uniform(draws.at("operations"), 3, 3) * twin.s.operations).astype(int).ravel()
    amounts = uniform(draws.at("amounts"), 3, 3).ravel()
    kept = uniform(draws.at("channels"), 9, shape[2]) >= 0.1
    noise = (2 * uniform(draws.at("noise"), *shape) - 1) * 16 / 255

    def changed(x, usable=10):
        x = x.copy()
        for at, (rows, columns) in enumerate(product(*map(pairwise, edges))):
            place, amount = (slice(*rows), slice(*columns)), amounts[at]
            block = x[place].copy()
            sides = block.shape[:2]
            match chosen[at] if chosen[at] < usable else None:
                case 0 | 1 as axis:
                    x[place] = np.roll(block, int(amount * sides[axis]), axis)
                case 2 | 3 as flip:
                    x[place] = np.flip(block, flip - 2)
                case 4:
                    x[place] = np.rot90(block, 2)
                case 5:
                    x[place] = block * amount
                case 6:
                    x[place] = np.clip(block + noise[place], 0, 1)
                case 7:
                    x[place] = resized(resized(block, *(n * 8 // 10 + 1 for n in sides)), *sides)
                case 8:
                    x[place] = low_pass(block)
                case 9:
                    x[place] = block * kept[at] / 0.9
        return x

    return lambda x: 2 * changed((x + 1) / 2) - 1, on_a_plane(lambda x: changed(x, 5))


def operated(x, number, chances, divide):
    if number in (1, 2):
        return np.flip(x, number - 1)
    if number in (3, 4):
        return np.roll(x, int(chances[number - 2] * x.shape[number - 3]), number - 3)
    if 5 <= number < 14:
        return rotated(x, np.radians([5, -5, 15, -15, 45, -45, 90, -90, 180][number - 5]), 0)
    if number < 21:
        return x / (number - 12) if number and divide else x
    sides = np.array(x.shape[:2])
    padded = sides * (11 + 2 * (number - 21)) // 10
    enlarged = sides + (chances[0] * (padded - sides)).astype(int)
    before = (chances[1:] * (padded - enlarged)).astype(int)
    margins = [*zip(before, padded - enlarged - before, strict=True), (0, 0)]
    return resized(np.pad(resized(x, *enlarged), margins), *sides)


def ops(twin, copy, own, step, image):
    s, (noise, chain) = twin.s, divmod(copy, twin.s.chains)
    if noise == s.noises:
        return same, same
    field = int(np.argsort(uniform(step.at("fields"), 6 * s.noises))[noise])
    radius = np.repeat([0.5, 1, 1.5, 2, 2.5, 3], s.noises)[field] * s.max_epsilon * twin.per_value
    added = radius * (2 * uniform(image.at("field", field), *twin.x.shape) - 1)
    length = np.repeat([2, 3, 4], 31)[np.argsort(uniform(step.at("chains", noise), 93))[chain]]
    numbers = (uniform(own.branch("chain").at("operators"), 4) * 31).astype(int)[:length]
    chances = uniform(own.branch("chain").at("places"), 4, 3)

    def changed(x, divide=False):
        for link in zip(numbers, chances, strict=False):
            x = operated(x, *link, divide)
        return x

    return lambda x: changed(x + added + 1, True) - 1, on_a_plane(changed)


# Each has its stream of draws, its function, and its number of copies.
TRANSFORMS = {
    "SIM": ("transform", sim, lambda s: s.scales),
    "Admix": ("admix", sim, lambda s: s.scales * s.partners),
    "SIA": ("block operations", sia, lambda s: s.copies),
    "BSR": ("shuffle and turn", bsr, lambda s: s.copies),
    "OPS": ("operators", ops, lambda s: s.noises * s.chains + 1),
}


def copies(twin):
    return next((each[2](twin.s) for key, each in TRANSFORMS.items() if twin.has(key)), 1)


def drawn(twin, k, copy, own, shared):
    for key, (stream, function, _) in TRANSFORMS.items():
        if twin.has(key):
            streams = own.at(stream, k), shared.branch(stream, k), twin.draws.branch(stream)
            return function(twin, copy, *streams)
    return same, same

import io

import numpy as np
import pytest
from PIL import Image

from danaa.evaluation.defenses import Defense
from danaa.evaluation.rates import paired_test, share

PIXELS = np.random.default_rng(0).integers(1, 256, (24, 24, 3), np.uint8)


def test_the_interval_is_wilsons():
    p, n, z = 0.79, 200, 1.959964
    centre, half = p + z**2 / (2 * n), z * np.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    found = share(np.arange(n) < 158)
    assert [found.low, found.high] == pytest.approx(
        100 * np.array([centre - half, centre + half]) / (1 + z**2 / n)
    )


def test_the_paired_test_counts_only_disagreements():
    first, second = np.arange(20) < 15, (np.arange(20) < 10) | (np.arange(20) == 19)
    assert paired_test(first, second)._asdict() == pytest.approx(
        {"difference": 20, "only_first": 5, "only_second": 1, "p_value": 2 * 7 / 64}
    )
    assert paired_test(first, first).p_value == 1


def defended(text, name="a", seed=0):
    return Defense.parse(text, seed)(PIXELS, name)


def windows(side):
    padded = np.pad(PIXELS, [(side // 2,) * 2] * 2 + [(0, 0)], "symmetric")
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))


def test_jpeg():
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, "JPEG", quality=40)
    assert np.array_equal(defended("jpeg:40"), Image.open(file))


def test_bit_depth():
    levels = np.array([0, 85, 170, 255])
    assert np.array_equal(defended("bits:2"), levels[np.abs(PIXELS[..., None] - levels).argmin(-1)])
    assert np.array_equal(defended("bits:8"), PIXELS)


@pytest.mark.parametrize("side", [3, 5])
def test_median(side):
    assert np.array_equal(defended(f"median:{side}"), np.median(windows(side), (-2, -1)))


def test_gaussian():
    taps = np.exp(-0.5 * (np.arange(-6, 7) / 1.5) ** 2)
    expected = np.einsum("yxcij,i,j->yxc", windows(13), taps, taps) / taps.sum() ** 2
    assert np.abs(defended("gaussian:1.5") - expected).max() < 0.501


def test_resize_and_pad_is_seeded():
    result = defended("resize_pad:60")
    rows, columns = np.nonzero(result.any(-1))
    inside = result[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert result.shape == (60, 60, 3) and 24 <= len(inside) < 60
    assert np.array_equal(
        inside, Image.fromarray(PIXELS).resize(inside.shape[:2], Image.Resampling.BILINEAR)
    )
    assert np.array_equal(result, defended("resize_pad:60"))
    assert not np.array_equal(result, defended("resize_pad:60", name="b"))
    assert not np.array_equal(result, defended("resize_pad:60", seed=1))


def test_stages_run_in_order():
    assert np.array_equal(
        defended("bits:2+gaussian:1"), Defense.parse("gaussian:1")(defended("bits:2"), "a")
    )

"""How work is spread over a CPU."""

import pytest
import tensorflow as tf

from danaa import runtime


@pytest.mark.parametrize(
    ("images", "lanes", "batch"),
    [(1, 1, 1), (10, 1, 10), (11, 1, 6), (4, 2, 2), (10, 2, 5), (200, 2, 5), (200, 4, 2)],
)
def test_the_default_batch_wastes_little_on_padding(images, lanes, batch):
    device = runtime.Device("CPU", is_gpu=False, has_bfloat16=False, images_at_once=10, lanes=lanes)
    assert (
        device.batch_size(None, images),
        device.batch_size(10, images),
        device.precision("auto"),
    ) == (batch, 10, "float32")


@pytest.mark.parametrize(("megabytes", "lanes", "batch"), [(137, 2, 3), (137, 4, 1), (5000, 2, 1)])
def test_the_default_batch_fits_in_memory(megabytes, lanes, batch):
    device = runtime.Device("CPU", is_gpu=False, has_bfloat16=False, images_at_once=10, lanes=lanes)
    assert device.batch_size(None, 1200, megabytes * 10**6) == batch


@pytest.mark.parametrize(
    ("images", "batch", "cores", "suits"),
    [
        (1, None, 2, False),
        (2, None, 2, True),
        (5, None, 2, False),
        (101, None, 2, True),
        (4, 4, 2, False),
        (100, 10, 2, False),
        (100, None, 16, False),
    ],
)
def test_cores_get_their_own_batches_only_if_that_keeps_them_busy(images, batch, cores, suits):
    assert runtime.suits_a_lane_per_core(images, batch, cores) == suits


def test_scoring_turns_tf32_off_and_back_on():
    with runtime.exact_float32():
        assert not tf.config.experimental.tensor_float_32_execution_enabled()
    assert tf.config.experimental.tensor_float_32_execution_enabled()

"""Defaults that the command line and the API share. Each attack declares its own options."""

import re
from collections.abc import Sequence

SOURCE = "inception_v4"
ATTACK = "DANAA"
PAPER_SOURCES = ("inception_v3", "inception_v4", "inception_resnet_v2", "resnet_v2_152")
PAPER_ATTACKS = tuple(
    method + modifier
    for modifier in ("", "-PD")
    for method in ("MIM", "NRDM", "FDA", "FIA", "NAA", "DANAA")
)
AUTHORS_IMAGES = "dataset/images"
REPRODUCTION_DIR = "outputs/reproduce"
MAX_EPSILON = 16.0  # This is assumed of another tool's images.
AUDIT_EPSILON = 4
# An attack's options become flags, arguments and columns, beside these.
_TAKEN = """
GPU_ID attack attack_method attacks baseline batch_size caveats checkpoint checkpoint_dir
class_names clean_accuracy command defense equal_cost fail_under flip_rate folder gflop help
image_size images input_dir input_range label_base labels largest_l2 largest_perturbation
layer_name limit model model_name models names norm output_dir passes precision preset protocol
psnr reference seeds shard short_names source sources ssim success_on_correct success_rate sweep
target_class targeted targeted_images targeted_success_rate title unchanged void weights white_box
"""
TAKEN_NAMES = frozenset(_TAKEN.split())


def folder_name(sources: Sequence[str]) -> str:
    return "+".join(re.sub(r"[^\w.-]+", "_", name).strip("._") for name in sources)


def default_output_dir(attack: str = ATTACK, sources: Sequence[str] = (SOURCE,)) -> str:
    return f"outputs/{attack}-{folder_name(sources)}"

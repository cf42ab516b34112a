"""Defaults that the command line and the API share. Attack options are in attacks/settings.py."""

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


def default_output_dir(attack: str = ATTACK, sources: Sequence[str] = (SOURCE,)) -> str:
    return f"outputs/{attack}-{'+'.join(sources)}"

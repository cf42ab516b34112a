"""The results of an audit."""

from msgspec import Struct, field

from .manifest import Sides, Weights
from .results import ClassAccuracy, Defense, Gate, Verdict


class Break(Struct):
    """The first image that the model got wrong, at the smallest budget that had one."""

    epsilon: float
    attack: str
    prediction: int
    file: str  # from the audit's folder


class Attempt(Struct):
    epsilon: float
    attack: str
    tried: int
    broken: int


class Finding(Verdict, kw_only=True):
    """For the model behind one defense, or none."""

    wrong_when_clean: list[str]
    broken: dict[str, Break]
    attempts: list[Attempt]
    by_class: list[ClassAccuracy]


class Audit(Struct):
    created: str
    device: str
    versions: dict[str, str]
    weights: dict[str, Weights]
    defenses: list[Defense]
    input: str
    images: list[str]
    labels: list[int]
    label_origin: str
    label_base: int
    classes: int
    class_names: list[str] | None
    image_size: Sides
    channels: int
    norm: str
    seed: int
    sources: list[str]
    damaged: dict[str, str]
    verdicts: list[Finding]
    seconds: dict[str, float]
    gate: Gate | None = None
    short_names: dict[str, str] = field(default_factory=dict)

"""The manifest of a run folder."""

from typing import Literal

from msgspec import Struct, field

from ..attacks.threat import Threat
from ..inputs.images import Resampling

Sides = int | tuple[int, int]  # One number stands for a square.
Probe = list[dict[int, float]]  # for each probe image, the highest logits by label


def sides(size: tuple[int, int]) -> Sides:
    return size[0] if size[0] == size[1] else size


def size_of(sides: Sides) -> tuple[int, int]:
    return (sides, sides) if isinstance(sides, int) else sides


class Weights(Struct, omit_defaults=True):
    origin: Literal["official", "hub", "file", "user"]
    path: str
    fingerprint: str | None
    input_range: list[float] | None = None
    input_size: list[int] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    code: str | None = None  # a SHA-256 of the model's files, or of its imported graph


class Source(Struct, omit_defaults=True):
    model: str
    layer: str
    weights: Weights
    classes: int | None = None
    probe: Probe | None = None
    usual_layer: str | None = None
    usual_size: Sides | None = None


class Attack(Struct, omit_defaults=True):
    name: str
    method: str
    options: dict[str, int | float]
    defaults: dict[str, int | float] = field(default_factory=dict)
    targeted: bool = False
    norm: str = "linf"
    pool: dict[str, str] = field(
        default_factory=dict
    )  # Admix's partners, with their pixels' hashes
    origin: str | None = None  # This and the rest are for a user's own attack.
    sha256: str | None = None
    trace: str | None = None

    @property
    def threat(self) -> Threat:
        return Threat(self.targeted, self.norm)


class Cost(Struct):
    """For each image, counted from the graph that ran."""

    passes: float
    gflop: float

    def __str__(self) -> str:
        return f"{self.passes:g} passes and {float(f'{self.gflop:.4g}'):g} GFLOP an image"


class Flips(Struct):
    """How many predictions differ, or reach their target classes, of so many tried."""

    count: int
    total: int


class Making(Struct):
    """How a set of adversarial images was made."""

    attack: Attack
    precision: str
    image_size: Sides
    sources: list[Source]
    source_flips: Flips | None = None
    cost: Cost | None = None
    target_origin: str | None = None


class InputFolder(Struct):
    path: str
    relative_path: str | None
    bundled: bool


class LabelOrigin(Struct):
    origin: str
    base: int
    given: bool = False
    class_names: list[str] | None = None  # of the user's own classes


class Image(Struct, omit_defaults=True):
    file: str
    sha256: str | None
    label: int | None
    output_sha256: str | None = None
    target: int | None = None


class Invocation(Struct):
    started: str
    status: Literal["finished", "unfinished"]
    shard: str
    images_asked: int
    batch_size: int
    device: str
    checkpoint_dir: str | None
    versions: dict[str, str]
    images_made: int | None = None
    damaged: dict[str, str] = field(default_factory=dict)
    stalled: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)


class Manifest(Making, kw_only=True):
    input: InputFolder
    labels: LabelOrigin | None
    images: dict[str, Image]
    invocations: list[Invocation]
    outputs_hashed: bool = True
    resampling: Resampling = "bilinear"
    unused_labels: LabelOrigin | None = None  # They did not fit the source, but may fit a target.

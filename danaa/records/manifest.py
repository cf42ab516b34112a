"""The manifest of a run folder."""

from typing import Literal

from msgspec import Struct, field

Probe = list[dict[int, float]]  # for each probe image, the highest logits by label


class Weights(Struct, omit_defaults=True):
    origin: Literal["official", "hub", "file", "user"]
    path: str
    fingerprint: str | None
    input_range: list[float] | None = None
    input_size: list[int] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None


class Source(Struct, omit_defaults=True):
    model: str
    layer: str
    weights: Weights
    classes: int | None = None
    probe: Probe | None = None


class Attack(Struct):
    name: str
    method: str
    options: dict[str, int | float]


class Flips(Struct):
    """How many predictions differ, of so many tried."""

    count: int
    total: int


class Making(Struct):
    """How a set of adversarial images was made."""

    attack: Attack
    precision: str
    image_size: int
    sources: list[Source]
    source_flips: Flips | None = None


class InputFolder(Struct):
    path: str
    relative_path: str | None
    bundled: bool


class LabelOrigin(Struct):
    origin: str
    base: int
    given: bool = False


class Image(Struct):
    file: str
    sha256: str | None
    label: int | None
    output_sha256: str | None = None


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

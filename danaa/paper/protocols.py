"""The experiments that `reproduce` knows: the paper's, and TransferAttack's benchmark."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from ..attacks.attack import Attack
from ..defaults import PAPER_ATTACKS, PAPER_SOURCES, REPRODUCTION_DIR
from ..evaluation.references import Reference, shipped
from ..inputs.images import Resampling
from ..messages import InputError, warn
from ..models.model import Model
from ..models.python_models import TimmModel

_RESNET_V2, _RESNET_V1 = "timm:resnet50.tv2_in1k", "timm:resnet50.tv_in1k"
_MOBILENET = "timm:mobilenetv2_100.ra_in1k"
_COLUMNS = {
    _RESNET_V2: "ResNet-50",
    "timm:vgg16.tv_in1k": "VGG-16",
    _MOBILENET: "MobileNet-v2",
    "timm:inception_v3.tv_in1k": "Inception-v3",
    "timm:vit_base_patch16_224.augreg2_in21k_ft_in1k": "ViT-B",
    "timm:pit_b_224.in1k": "PiT-B",
    "timm:visformer_small.in1k": "Visformer-S",
    "timm:swin_tiny_patch4_window7_224.ms_in1k": "Swin-T",
}
_OTHER_WEIGHTS = {
    _RESNET_V1: "other weights (ResNet-50's V1, not V2)",
    _MOBILENET: "other weights (timm's MobileNet v2, not torchvision's)",
}
_LAYERS = {
    "BFA": "layer2.1",
    "FIA": "layer2",
    "DANAA": "layer2",
    "NAA": "layer1",
    "RPA": "layer1",
    "ILA": "layer3.0",
}
# These are its own values of the options in which it departs from the attacks' authors.
_OPTIONS: dict[str, float] = {
    "clip_steps": 1,
    "true_label": 1,
    "zero": -1,
    "strips": 3,
    "operations": 7,
    "ens": 30,
    "base_step": 1 / 10,
    "noises": 10,
    "chains": 20,
    "base_momentum": 1,
    "patch_sizes": 3,
}
_TABLE = Path(__file__).parent.parent / "data" / "transferattack.csv"
_ORIGIN = (
    "TransferAttack's README (github.com/Trustworthy-AI-Group/TransferAttack, 2663e4a; OPS b84cc9d)"
)


def _published() -> list[dict[str, str]]:
    return list(csv.DictReader(_TABLE.read_text(encoding="utf-8").splitlines()))


class Protocol:
    """The paper's, which leaves every attack its authors' settings."""

    name: str | None = None
    sources: Sequence[str] = PAPER_SOURCES
    models: Sequence[str] = ("paper",)
    output_dir = REPRODUCTION_DIR
    image_size: int | None = None
    resampling: Resampling = "bilinear"

    def attacks(self, targeted: bool) -> Sequence[str]:
        return ("Logit", "Logit-Margin") if targeted else PAPER_ATTACKS

    def at_hand(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those of its own models that can be had, or stand-ins for them, and the rest."""
        return list(names), []

    def tuned(self, attack: Attack) -> Attack:
        return attack

    def on_source(self, attack: Attack, models: Sequence[Model]) -> Attack:
        return attack

    def references(self) -> list[Reference]:
        return list(shipped())


class TransferAttack(Protocol):
    name, output_dir = "transferattack", "outputs/transferattack"
    sources, models = (_RESNET_V2,), tuple(_COLUMNS)
    image_size, resampling = 224, "bicubic"

    def attacks(self, targeted: bool) -> Sequence[str]:
        return [row["attack"] for row in _published() if (row["goal"] == "targeted") == targeted]

    def at_hand(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        absent = [name for name in names if not TimmModel(name).can_be_fetched()]
        if _RESNET_V2 in absent:
            warn(f"{_RESNET_V2} cannot be fetched, so {_RESNET_V1} stands in for it")
        found = [_RESNET_V1 if name == _RESNET_V2 and name in absent else name for name in names]
        return [name for name in found if name not in absent], absent

    def tuned(self, attack: Attack) -> Attack:
        """A preset or a user's attack has no published row, and keeps its own settings."""
        if attack.preset or attack.origin:
            return attack
        steps = 300 if attack.threat.targeted else 20 if "MEF" in attack.modifiers else 10
        options = _OPTIONS | {"num_iter": steps}
        return replace(
            attack, tuned=options, tuned_share=1 / 8 if attack.threat.targeted else 1 / 10
        )

    def on_source(self, attack: Attack, models: Sequence[Model]) -> Attack:
        are_resnets = all(model.name.startswith("timm:resnet50.") for model in models)
        is_published = are_resnets and not attack.preset
        return replace(attack, layer_name=_LAYERS.get(attack.method_name) if is_published else None)

    def references(self) -> list[Reference]:
        found, columns = [], _COLUMNS | {_RESNET_V1: _COLUMNS[_RESNET_V2]}
        for row, source, target in product(_published(), (_RESNET_V2, _RESNET_V1), columns):
            rate = "targeted_success_rate" if row["goal"] == "targeted" else "success_rate"
            differences = [
                _OTHER_WEIGHTS[name] for name in _OTHER_WEIGHTS if name in (source, target)
            ]
            differences += [f"another algorithm ({row['differs']})"] * bool(row["differs"])
            figure = source, row["attack"], target, rate, float(row[columns[target]])
            found.append(Reference(*figure, _ORIGIN, differences=tuple(differences)))
        return found


def protocol_called(name: str) -> Protocol:
    if name not in (known := {"paper": Protocol, "transferattack": TransferAttack}):
        raise InputError(f"protocol must be {' or '.join(known)}, not {name!r}")
    return known[name]()

"""How faithfully timm's families import, with random weights. Downloads nothing.

python -m benchmarks.import_families            twelve usual families, and a sample of the others
python -m benchmarks.import_families NAME ...   these timm models
"""

import multiprocessing
import random
import sys
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from danaa.nets.imported.exported import Exported
from danaa.nets.interface import NetworkError

from danaa import runtime

from .measure import print_header, print_row

USUAL = (
    "resnet50 mobilenetv2_100 convnext_atto vit_tiny_patch16_224 swin_tiny_patch4_window7_224 "
    "vgg11 inception_v3 pit_ti_224 visformer_tiny densenet121 efficientnet_b0 mixer_s32_224"
)
SEED, SAMPLE_SIZE = 0, 40
SAME_SIGNS, SAMPLE_SHARE = 0.98, 0.9  # `check` holds the logits to 1e-4
_LARGEST_SIDE, _REDUCED_SIDE = 320, 224


def _smallest(family: str) -> str:
    import timm
    import torch

    def parameters(name: str) -> int:
        with torch.device("meta"):
            return sum(each.numel() for each in timm.create_model(name).parameters())

    # timm's test models are toys, and its encoders have no classifier.
    names = timm.list_models(module=family, exclude_filters=["test_*", "*_enc"])
    return str(min(names, key=parameters))


def sample() -> list[str]:
    """The smallest variant of each of a seeded choice of timm's other source files."""
    import timm

    others = [
        family
        for family in sorted(timm.list_modules())
        if not set(timm.list_models(module=family)) & set(USUAL.split())
    ]
    return [_smallest(family) for family in sorted(random.Random(SEED).sample(others, SAMPLE_SIZE))]


def _randomise(model: Any) -> None:
    """A fresh model's zeros, ones and tiny layer scales would hide whole branches."""
    for name, values in model.state_dict(keep_vars=True).items():
        values, is_parameter = values.data, values.requires_grad
        if name.endswith("running_var"):
            values.uniform_(0.5, 1.5)
        elif name.endswith("running_mean"):
            values.normal_(0, 0.1)
        elif is_parameter and values.max() - values.min() < 1e-3:
            if values.squeeze().ndim > 1:
                values.normal_(0, values[0].numel() ** -0.5)
            elif "bias" in name:
                values.normal_(0, 0.1)
            else:
                values.uniform_(0.4, 1.0)


def _export(name: str, folder: Path) -> None:
    import timm
    import torch
    from danaa.nets.imported.export import Classifier, export

    torch.manual_seed(SEED)
    channels, *size = timm.models.get_pretrained_cfg(name).input_size
    options = {"num_classes": 1000}
    if max(size) > _LARGEST_SIDE:
        size = [_REDUCED_SIDE] * 2
        if timm.models.get_pretrained_cfg(name).fixed_input_size:
            options["img_size"] = _REDUCED_SIDE
    model = timm.create_model(name, **options)
    _randomise(model)
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    export(Classifier.of(model, (size[0], size[1], channels), mean=mean, std=std)).save(folder)


def _passes(pytorch: Executor, name: str) -> bool:
    from danaa.nets.imported.network import check

    try:
        with tempfile.TemporaryDirectory() as folder:
            pytorch.submit(_export, name, Path(folder)).result()
            exported = Exported.load(Path(folder))
        found = check(exported)
    except NetworkError as refusal:
        print_row(name, "", "", "", "", f"refused: {refusal}")
        return False
    passes, layer = found.same_signs >= SAME_SIGNS, exported.default_layer
    print_row(
        name,
        f"{found.logits_error:.0e}",
        f"{found.gradient_error:.0e}",
        f"{100 * found.same_signs:.2f}",
        f"{layer} {exported.layers[layer].grid}" if layer else "",
        "passes" if passes else "too few signs agree",
    )
    return passes


def main(names: list[str]) -> bool:
    runtime.tensorflow()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pytorch:
        print_header("Model", "Logits", "Gradient", "Same signs, %", "Default layer", "Verdict")
        named = [_passes(pytorch, name) for name in names or USUAL.split()]
        if names:
            return all(named)
        sampled = [_passes(pytorch, name) for name in pytorch.submit(sample).result()]
    print(f"\nPassed: {sum(named)} of {len(named)} usual, {sum(sampled)} of {len(sampled)} sampled")
    return all(named) and sum(sampled) >= SAMPLE_SHARE * len(sampled)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))

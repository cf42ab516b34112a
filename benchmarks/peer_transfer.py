"""Do VMI-FGSM, Admix and BSR transfer as torchattack's do, with its settings?

    python -m benchmarks.peer_transfer torchattack IMAGES OUT
    python -m benchmarks.peer_transfer danaa IMAGES OUT
    danaa verify --adv_path OUT/* --ori_path IMAGES --max_epsilon 8 --models ...

The two halves are two commands, since PyTorch and TensorFlow compete for the cores.
"""

import argparse
from pathlib import Path

from PIL import Image

import danaa

SIDE, EPSILON, PEER_BATCH = 224, 8, 4
# Each is torchattack's name, and the options that give danaa's attack the peer's defaults.
ATTACKS: dict[str, tuple[str, dict[str, float]]] = {
    "VMI-FGSM": ("VMIFGSM", {"samples": 5, "true_label": 1}),
    "Admix": ("Admix", {"zero": -1}),
    "BSR": ("BSR", {"strips": 3, "zero": -1}),
}


def with_torchattack(source: str, images: Path, out: Path, limit: int) -> None:
    import timm
    import torch
    import torchattack
    from torchvision.transforms import Normalize

    model = timm.create_model(source, pretrained=True).eval().requires_grad_(False)
    model = model.to(memory_format=torch.channels_last)
    normalise = Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])

    def logits(batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return model(batch.contiguous(memory_format=torch.channels_last)).float()

    pixels, names = danaa.read_images(images, SIDE)
    clean = torch.as_tensor(pixels[:limit]).permute(0, 3, 1, 2) / 255
    # labels.txt counts from 1, and has a line for each image in the order of their numbers.
    lines = (images.parent / "labels.txt").read_text().split()
    labels = torch.tensor([int(lines[int(name) - 1]) - 1 for name in names[:limit]])
    for name, (peer_name, _) in ATTACKS.items():
        torch.manual_seed(0)
        attack = getattr(torchattack, peer_name)(logits, normalise, torch.device("cpu"))
        (folder := out / f"{name}-torchattack").mkdir(parents=True)
        for start in range(0, len(clean), PEER_BATCH):
            part = slice(start, start + PEER_BATCH)
            made = (attack(clean[part], labels[part]).detach() * 255).round().byte()
            for image, stem in zip(made.permute(0, 2, 3, 1).numpy(), names[part], strict=False):
                Image.fromarray(image).save(folder / f"{stem}.png")


def with_danaa(source: str, images: Path, out: Path, limit: int) -> None:
    for name, (_, options) in ATTACKS.items():
        danaa.attack_folder(
            images,
            out / f"{name}-danaa",
            model_name=f"timm:{source}",
            attack_method=name,
            limit=limit,
            max_epsilon=EPSILON,
            **options,
        )


def main() -> None:
    tools = {"torchattack": with_torchattack, "danaa": with_danaa}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=tools)
    parser.add_argument("images", type=Path, help="NIPS 2017's, beside their labels.txt")
    parser.add_argument("out", type=Path)
    parser.add_argument("--source", default="resnet18.a1_in1k", help="a timm name")
    parser.add_argument("--limit", type=int, default=100)
    given = parser.parse_args()
    tools[given.tool](given.source, given.images, given.out, given.limit)


if __name__ == "__main__":
    main()

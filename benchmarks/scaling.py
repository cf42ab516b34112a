"""Time and peak memory against the number of images, with a model too small to matter."""

import argparse
import tempfile
from pathlib import Path

from PIL import Image

from tests.tiny import picture

from .measure import print_header, print_row, python

_WRITE_MODEL = (
    "import pathlib, sys; from tests.tiny import *; "
    "write_checkpoint(pathlib.Path(sys.argv[1]), weights_of(ARCHITECTURE))"
)
_WRITE_OWN = (
    "import sys; from tests.auditing import own; own.SIDE = 48; "
    "pixels, labels, weights = own.problem(each=int(sys.argv[2]) // 4); "
    "own.save_folders(pixels, labels, folder=sys.argv[1]); "
    "own.keras_model(weights).save(f'{sys.argv[1]}.keras')"
)
_SIDE = 75


def _audit(scratch: str, count: int) -> None:
    """Of a linear model, at a budget that breaks most of its images."""
    python("-c", _WRITE_OWN, images := Path(scratch, f"own-{count}"), count)
    flags = "--input_dir", images, "--output_dir", f"{images}-audit", "--sources", "none"
    cost = python("-m", "danaa", "audit", f"{images}.keras@0:1", "--max_epsilon", 16, *flags)
    print_row("audit", count, f"{cost.seconds:.1f}", f"{cost.gigabytes:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", nargs="+", type=int, default=[1000, 10_000])
    counts = parser.parse_args().images
    print_header("Command", "Images", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        python("-c", _WRITE_MODEL, Path(scratch, "tiny.ckpt"))
        for count in counts:
            clean, adversarial = (
                Path(scratch, f"clean-{count}"),
                Path(scratch, f"adversarial-{count}"),
            )
            clean.mkdir()
            for number in range(count):
                Image.fromarray(picture(number, _SIDE)).save(clean / f"{number + 1}.png")
            (clean / "labels.txt").write_text("1\n" * count)
            attack = [
                "--model_name",
                "tiny",
                "--checkpoint_dir",
                scratch,
                "--input_dir",
                clean,
                "--label_base",
                1,
            ]
            attack += ["--image_size", _SIDE, "--ens", 1, "--num_iter", 1]
            for command, flags in (("attack", attack), ("verify", ["--models", "tiny"])):
                cost = python("-m", "tests.tiny", command, "--output_dir", adversarial, *flags)
                print_row(command, count, f"{cost.seconds:.1f}", f"{cost.gigabytes:.3f}")
            _audit(scratch, count)


if __name__ == "__main__":
    main()

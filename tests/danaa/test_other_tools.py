"""Images that another tool made at its own size."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from danaa.inputs.images import BUNDLED_PHOTOS
from tests.conftest import only_run, read_json, save

PHOTOS = {
    path.stem: Image.open(path).convert("RGB").resize((400, 300))
    for path in sorted(BUNDLED_PHOTOS.glob("*.png"))
}


def cropped(photo):
    return photo.resize((341, 256), Image.Resampling.BILINEAR).crop((58, 16, 282, 240))


@pytest.fixture
def made_by(tiny_models, verify):
    def run(prepare, change):
        for name, photo in PHOTOS.items():
            save(np.asarray(photo), f"val/{name}.png")
            save(np.asarray(prepare(photo)), f"adv/{name}.png", change)
        return verify("--ori_path", "val", "--models", "tiny")

    return run


@pytest.mark.parametrize(
    ("prepare", "change", "words"),
    [
        (lambda photo: photo.resize((224, 224), Image.Resampling.BICUBIC), 16, "Pillow's bicubic"),
        (lambda photo: photo.resize((224, 224), Image.Resampling.LANCZOS), 8, "Pillow's lanczos"),
        (cropped, 4, "the shorter side to 256 by Pillow's bilinear filter, then a centre crop"),
    ],
)
def test_the_resizing_that_fits_is_named_and_used(made_by, prepare, change, words):
    assert words in made_by(prepare, change).ok().out
    assert only_run()["perturbation"]["largest"] == change


def test_a_resizing_that_nothing_fits(made_by):
    made_by(lambda photo: photo.crop((0, 0, 224, 224)), 4).refused("resizing", "--ori_path")


def test_folders_of_two_sizes_get_one_verdict(attack, verify, pictures):
    attack("--output_dir", "ours").ok()
    for number, pixels in enumerate(pictures[0], 1):
        small = Image.fromarray(pixels).resize((224, 224), Image.Resampling.BICUBIC)
        save(np.asarray(small), f"adv/{number}.png", 4)
    verify("ours", "--ori_path", "data/images", "--models", "tiny").ok()
    (verdict,) = read_json("adv/results.json")["verdicts"]
    assert [(point["epsilon"], point["accuracy"]["total"]) for point in verdict["curve"]] == [
        (0, 7),
        (4, 7),
        (16, 7),
    ]


INTERPOLATE = """
import numpy as np, torch, torch.nn.functional as F
x = torch.tensor(np.load("pixels.npy")).permute(2, 0, 1)[None].double()
ways = {"nearest": {"mode": "nearest"}, "area": {"mode": "area"}}
for mode in ("bilinear", "bicubic"):
    ways |= {mode: {"mode": mode}, f"antialiased {mode}": {"mode": mode, "antialias": True}}
np.savez("resized.npz", **{
    f"PyTorch's {name} filter": F.interpolate(x, (24, 75), **how)[0].permute(1, 2, 0)
    for name, how in ways.items()
})
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs the timm extra")
def test_pytorchs_filters_are_pytorchs():
    from danaa.inputs.preparations import FILTERS

    pixels = np.random.default_rng(0).integers(0, 256, (61, 47, 3), np.uint8)
    np.save("pixels.npy", pixels)
    subprocess.run([sys.executable, "-c", INTERPOLATE], check=True)
    resized = np.load("resized.npz")
    assert len(resized) == 6
    for name, expected in resized.items():
        assert FILTERS[name](pixels, (24, 75)) == pytest.approx(expected, abs=1e-3), name

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from danaa import InputError
from danaa.inputs.images import DamagedImageError, list_images, read_image, survey
from danaa.inputs.shrunk_photos import ShrunkPhotos
from tests.tiny import picture

RGB = picture(3, 48)[:32]


def saved(image, name, **options):
    image.save(name, **options)
    return read_image(Path(name)).astype(int)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.bmp", {}), ("a.tiff", {}), ("a.webp", {"lossless": True})],
)
def test_lossless_formats(name, options):
    assert np.array_equal(saved(Image.fromarray(RGB), name, **options), RGB)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPEG", "RGB"), ("a.jpg", "CMYK"), ("a.tif", "CMYK"), ("a.png", "RGBA")],
)
def test_other_modes(name, mode):
    image = Image.fromarray(RGB).convert(mode)
    options = {"quality": 100, "subsampling": 0} if "j" in name.lower() else {}
    assert np.abs(saved(image, name, **options) - RGB).max() <= 4


def test_a_palette():
    colours, indices = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(indices.reshape(RGB.shape[:2]).astype(np.uint8))
    image.putpalette(colours.tobytes())
    assert image.mode == "P" and np.array_equal(saved(image, "a.png"), RGB)


@pytest.mark.parametrize(
    ("name", "dtype", "factor"),
    [("a.png", "u1", 1), ("a.png", "<u2", 257), ("a.tif", ">u2", 257), ("a.pgm", "<u2", 257)],
)
def test_grey_in_8_and_16_bits(name, dtype, factor):
    grey = (RGB[..., 0].astype(int) * factor).astype(dtype)
    assert np.array_equal(saved(Image.fromarray(grey), name), RGB[..., [0, 0, 0]])


def test_transparency_shows_white():
    image = Image.fromarray(np.array([[[9, 9, 9, 0], [0, 0, 0, 128], [9, 9, 9, 255]]], np.uint8))
    assert saved(image, "a.png")[0, :, 0].tolist() == [255, 127, 9]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(saved(Image.fromarray(np.rot90(RGB)), name, exif=exif), RGB)


def test_values_of_unknown_range_are_refused():
    with pytest.raises(DamagedImageError, match="32-bit"):
        saved(Image.fromarray(np.ones((4, 4), np.float32)), "a.tif")


def test_listing_is_in_natural_order_and_skips_clutter():
    Path("in/__MACOSX").mkdir(parents=True)
    for name in [
        "10.png",
        "9.png",
        "a b.c.JPEG",
        "猫.png",
        ".DS_Store",
        "._1.png",
        "Thumbs.db",
        "labels.csv",
        "__MACOSX/1.png",
    ]:
        Path("in", name).touch()
    Path("in/loop").symlink_to(".")
    assert list(list_images(Path("in"), "flag")) == ["9", "10", "a b.c", "猫"]


def png_header(path, side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    return Path(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [23_000, 100_000])
def test_the_pixel_limit_is_read_from_the_header(side):
    assert survey({"phone": png_header("phone.png", 14_200)})["phone"]
    with pytest.raises(InputError, match=r"huge\.png is over the limit"):
        survey({"huge": png_header("huge.png", side)})


def test_only_large_photos_are_kept_and_they_come_back_the_same(tmp_path):
    random, photos = np.random.default_rng(0), ShrunkPhotos()
    for name, side in {"a": 200, "b": 200, "small": 40}.items():
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).save(
            tmp_path / f"{name}.png"
        )
    asked = [(tmp_path / f"{name}.png", size) for size in ((30, 40), (50, 50)) for name in "ab"]
    expected = [read_image(*each) for each in asked]
    for each in [*asked, asked[0], (tmp_path / "small.png", (30, 40))]:
        photos.read(*each)
    for path in tmp_path.glob("*.png"):
        path.unlink()
    for each, pixels in zip(asked, expected, strict=True):
        assert np.array_equal(photos.read(*each), pixels)
    with pytest.raises(DamagedImageError):
        photos.read(tmp_path / "small.png", (30, 40))

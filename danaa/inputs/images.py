"""Finding image files, and reading them as the 8-bit RGB that a viewer shows."""

import hashlib
import io
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ..messages import InputError
from ..parallel import stream

BUNDLED_PHOTOS = Path(__file__).parent.parent / "data" / "photos"
MAX_PIXELS = 500_000_000
# HEIC is listed though Pillow cannot read it, so that such photos are named and not passed over.
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
    ".heif",
)
RUN_MARKER = "manifest.json"

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit refuses a 200-megapixel phone photo
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `_opened` refuses


class DamagedImageError(InputError):
    """One file cannot be read. The others can still be done."""


def image_name(file: str) -> str:
    """A path without its image extension: what labels, outputs and random draws go by."""
    stem, suffix = os.path.splitext(file)
    return unicodedata.normalize("NFC", stem if suffix.lower() in SUFFIXES else file)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.as_posix().casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)


def _holds_run(folder: Path) -> bool:
    marker = folder / RUN_MARKER
    return marker.is_file() and b'"danaa-run"' in marker.read_bytes()[:100]


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    ancestors = (*ancestors, folder.resolve())
    for entry in os.scandir(folder):
        path = Path(entry.path)
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if not entry.is_dir():
            if path.suffix.lower() in SUFFIXES:
                yield path
        elif path.resolve() not in ancestors and not _holds_run(path):
            yield from _walk(path, ancestors)


def find_images(folder: Path) -> dict[str, Path]:
    """Every image under a folder, by name, with 10 after 9. There may be none."""
    found: dict[str, Path] = {}
    by_lower_name: dict[str, Path] = {}
    for path in sorted(_walk(folder), key=_natural_order):
        name = image_name(path.relative_to(folder).as_posix())
        twin = by_lower_name.setdefault(name.lower(), path)
        if name in found or twin.suffix != path.suffix:
            raise InputError(
                f"{found.get(name, twin)} and {path} share a name; rename or remove one"
            )
        found[name] = path
    return found


def list_images(folder: Path, flag: str) -> dict[str, Path]:
    """Like `find_images`, for a folder that must hold some."""
    if not folder.is_dir():
        raise InputError(f"{flag} {folder} is not a folder")
    if found := find_images(folder):
        return found
    raise InputError(f"{flag} {folder} holds no images (PNG, JPEG, BMP, WebP or TIFF)")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is over the limit of {MAX_PIXELS:,} pixels; shrink or remove it"
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise DamagedImageError(f"{path} is damaged, or in a format that cannot be read") from error
    except (OSError, SyntaxError, ValueError, EOFError, ImageCms.PyCMSError) as error:
        raise DamagedImageError(f"{path} is damaged ({error})") from error


def _as_rgb(image: Image.Image, path: Path) -> Image.Image:
    is_16_bit = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if image.mode in ("I", "F") and not is_16_bit:
        raise DamagedImageError(
            f"{path} has 32-bit values of unknown range; save it as 8 or 16 bits"
        )
    if is_16_bit:  # Pillow's own conversion clips instead of scaling
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = (
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


Size = tuple[int, int]  # height, width
Resampling = Literal["bilinear", "bicubic"]
ImageReader = Callable[[Path, Size | None, Resampling], np.ndarray]


def _resized(image: Image.Image, size: Size | None, resampling: Resampling) -> np.ndarray:
    return np.asarray(
        image.resize(size[::-1], Image.Resampling[resampling.upper()]) if size else image
    )


def resize(pixels: np.ndarray, size: Size | None) -> np.ndarray:
    """The whole image, with no crop, by Pillow's antialiased bilinear filter."""
    if size in (None, pixels.shape[:2]):
        return pixels
    return _resized(Image.fromarray(pixels), size, "bilinear")


def read_image(
    path: Path, size: Size | None = None, resampling: Resampling = "bilinear"
) -> np.ndarray:
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _resized(_as_rgb(image, path), size, resampling)


def pixel_digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(f"{pixels.shape}".encode() + pixels.tobytes()).hexdigest()


def encode_png(pixels: np.ndarray) -> bytes:
    # Perturbed pixels hardly compress, so more effort only costs time.
    return imageio.imwrite("<bytes>", pixels, extension=".png", plugin="pillow", compress_level=1)


def survey(images: Mapping[str, Path]) -> dict[str, str | None]:
    """Refuse oversized images from their headers, and return each readable file's SHA-256."""

    def digest(path: Path) -> str | None:
        try:
            with _opened(path):
                return hashlib.sha256(path.read_bytes()).hexdigest()
        except DamagedImageError:
            return None  # named when its turn comes

    return dict(zip(images, stream(digest, images.values()), strict=True))

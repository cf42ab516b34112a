"""What an audit has found so far: its journal, and the images that broke the model."""

from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from ..inputs.images import DamagedImageError, encode_png, pixel_digest, read_image
from ..messages import log
from ..storage import Journal, digest_of, write_whole
from .pipeline import as_rgb
from .white_box import Outcome


class Ledger:
    """One folder for one pipeline. What another pipeline left there is moved aside."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.folder, self._journal = folder, Journal[str](folder / f".{identity}.jsonl")
        if folder.exists() and not self._journal.path.exists():
            places = (folder.with_name(f"{folder.name}.{number}") for number in count(1))
            aside = folder.rename(next(place for place in places if not place.exists()))
            log.info("The images of an earlier audit are kept in %s", aside)
        self._known = self._journal.read()
        self._journal.add({})

    def path(self, name: str, epsilon: float) -> Path:
        return self.folder / f"epsilon_{epsilon:g}" / f"{name}.png"

    def keep(self, name: str, epsilon: float, pixels: np.ndarray) -> None:
        is_grey = pixels.shape[2] == 1
        write_whole(self.path(name, epsilon), encode_png(pixels[..., 0] if is_grey else pixels))

    def recall(self, image: str, name: str, epsilon: float) -> Outcome | None:
        """`image` stands for its name, pixels and label. A break counts only with its file."""
        if not (text := self._known.get(digest_of(image, epsilon))):
            return None
        if not (outcome := msgspec.json.decode(text, type=Outcome)).stage:
            return outcome
        with suppress(DamagedImageError):
            if pixel_digest(read_image(self.path(name, epsilon))) == outcome.digest:
                return outcome
        return None

    def note(
        self, image: str, name: str, epsilon: float, outcome: Outcome, pixels: np.ndarray
    ) -> None:
        if outcome.stage:
            outcome.digest = pixel_digest(as_rgb(pixels))
            self.keep(name, epsilon, pixels)
        else:
            self.path(name, epsilon).unlink(missing_ok=True)  # The original may have changed.
        self._journal.add({digest_of(image, epsilon): msgspec.json.encode(outcome).decode()})

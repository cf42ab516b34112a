"""Where models come from and what they run on, set up once for a command or a call."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import runtime
from .checkpoints.store import Preference, Store
from .inputs.images import Size
from .messages import InputError, whole_number
from .models.model import Model, Range
from .models.names import listed, model_for, needs_range

ImageSize = int | str | Sequence[int] | None  # a side, `HEIGHTxWIDTH`, or those two numbers


@dataclass(frozen=True)
class SourceChoice:
    model: Model
    layer: str | None = None


def _checked_size(given: ImageSize) -> Size | None:
    if given is None:
        return None
    if isinstance(given, str) and re.fullmatch("[0-9]+(x[0-9]+)?", given):
        given = [int(side) for side in given.split("x")]
    sides: Any = given if isinstance(given, list | tuple) and 0 < len(given) <= 2 else [given]
    for side in sides:
        whole_number("image_size", side, 1, runtime.MAX_IMAGE_SIZE)
    return sides[0], sides[-1]


class Session:
    """Each argument is the flag of the same name."""

    def __init__(
        self,
        checkpoint_dir: str | Path | None = None,
        weights: Preference = "auto",
        batch_size: int | None = None,
        image_size: ImageSize = None,
        precision: str = "auto",
        input_range: Range | None = None,
    ) -> None:
        whole_number("batch_size", batch_size, 1, runtime.MAX_BATCH)
        self.store, self.image_size = Store.of(checkpoint_dir, weights), _checked_size(image_size)
        self.wanted_batch, self.wanted_precision = batch_size, precision
        if precision == "bfloat16":
            runtime.expect_any_work()
        self._input_range = input_range
        self._device: runtime.Device | None = None

    def start(self, images: int = 1) -> runtime.Device:
        """The first call decides how the cores are shared, so it should know the images."""
        self._device = self._device or runtime.start(images, self.wanted_batch)
        return self._device

    def at_size(self, image_size: Size | None) -> Session:
        other = copy(self)
        other.image_size, other.wanted_batch = image_size, None
        return other

    def batch_size(self, images: int, bytes_per_image: int = 0) -> int:
        return self.start(images).batch_size(self.wanted_batch, images, bytes_per_image)

    def check_range_is_used(self, models: Any) -> None:
        if self._input_range and not any(map(needs_range, listed(models))):
            raise InputError(
                "input_range is for Keras and PyTorch objects; a function gets uint8, and a name "
                "has its own range"
            )

    def model(self, given: Any, checkpoint: str | Path | None = None) -> Model:
        file = Path(checkpoint) if checkpoint else None
        return model_for(given, self.store, file, self.image_size, self._input_range)

    def sources(
        self, models: Any, layers: Any = None, checkpoints: Any = None
    ) -> list[SourceChoice]:
        """The models that one run attacks at once."""
        given = listed(models)

        def one_each(values: list[str], flag: str) -> list[str]:
            if values and len(values) != len(given):
                raise InputError(
                    f"{flag} has {len(values)} entries for {len(given)} sources; "
                    "give one each, empty for the default"
                )
            return values or [""] * len(given)

        columns = (
            one_each(listed(layers), "--layer_name"),
            one_each(listed(checkpoints), "--checkpoint"),
        )
        chosen = [
            SourceChoice(self.model(model, checkpoint), layer or None)
            for model, layer, checkpoint in zip(given, *columns, strict=True)
        ]
        names = [choice.model.name for choice in chosen]
        if not names or (
            any(isinstance(each, str) for each in given) and len(set(names)) < len(names)
        ):
            raise InputError("--model_name must name each source once")
        return chosen

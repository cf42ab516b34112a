"""Adversarial images from ImageNet's models, which need no gradient of the user's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..attack_choice import named_attack, with_options
from ..attacks.threat import Threat
from ..checkpoints.catalogue import CheckpointError
from ..defaults import SOURCE
from ..inputs.images import DamagedImageError, encode_png, pixel_digest, read_image
from ..messages import InputError, moving_progress
from ..models.names import listed
from ..runs.attacker import Attacker
from ..runs.pool import pool_of
from ..runs.sources import Sources
from ..session import Session
from ..storage import digest_of, write_whole
from .pipeline import Batch, as_rgb
from .search import Stepper
from .specimens import Specimens, in_channels

_TUNED_SOURCE = "timm:resnet50.tv_in1k"


def source_names(given: Any) -> list[str]:
    if given is None:
        return [_TUNED_SOURCE if find_spec("timm") else SOURCE]
    if not all(isinstance(name, str) for name in listed(given)):
        raise InputError("an audit's sources are names of models, or `none`")
    return [name for name in listed(given) if name != "none"]


class Transfer:
    """Its images do not depend on the audited model, so they are kept for any later audit."""

    def __init__(
        self,
        session: Session,
        names: Sequence[str],
        specimens: Specimens,
        threat: Threat,
        seed: int,
        kept_in: Path,
    ) -> None:
        # Each source keeps its own size, and resizes the images in its graph.
        self._session = session.at_size(None)
        self._choices = self._session.sources(names) if names else []
        self._specimens, self._threat, self._seed, self._kept_in = specimens, threat, seed, kept_in

    def __bool__(self) -> bool:
        return bool(self._choices)

    @cached_property
    def _attacker(self) -> Attacker:
        session = self._session.at_size(self._specimens.size)
        try:
            return Attacker(Sources(session, self._choices), session, 1)
        except (CheckpointError, InputError) as error:
            raise InputError(
                f"the transfer attack has no source: {error}. Name another with --sources, or "
                "`none`; the work so far is kept"
            ) from error

    def _path(self, preset: str, stepper: Stepper, name: str, clean: np.ndarray) -> Path:
        attacker, budget = self._attacker, stepper.budget.max_epsilon
        weights = [choice.model.weights for choice in attacker.sources.choices]
        settings = __version__, weights, preset, self._threat, budget, self._seed
        return self._kept_in / f"{digest_of(*settings, name, pixel_digest(clean))}.png"

    def images(self, preset: str, stepper: Stepper, names: Sequence[str]) -> Iterator[Batch]:
        """Yield the named images in small batches, attacked and within the budget."""
        specimens, pending = self._specimens, []
        paths: dict[str, Path] = {}

        def read(name: str) -> np.ndarray:
            return as_rgb(specimens.batch([name]).pixels[0])

        def stored(names: Sequence[str]) -> Batch:
            batch = specimens.batch(names)
            found = np.stack([read_image(paths[name]) for name in batch.names])
            return batch.showing(
                stepper.nearest(in_channels(found, specimens.channels), batch.pixels)
            )

        for name in names:
            paths[name] = self._path(preset, stepper, name, read(name))
            with suppress(DamagedImageError):
                yield stored([name])
                continue
            pending.append(name)
        if not pending:
            return
        attacker = self._attacker.for_images(self._session, len(pending))
        # An L2 budget for one channel is a longer one for three.
        budget = stepper.budget.max_epsilon
        budget *= (3 / specimens.channels) ** 0.5 if self._threat.norm == "l2" else 1
        options = {"max_epsilon": budget, "seed": self._seed}
        attack = with_options(named_attack(preset, self._threat), options)
        attacks = [attacker.sources.fitted(attack, pool_of(names, specimens.read))]
        attacker.costs(attacks)
        positions = {name: position for position, name in enumerate(pending)}
        follower = attacker.follower(attacks, positions)
        with moving_progress(f"Transfer ({preset})", len(pending), follower) as finished:
            for made in attacker.attack(attacks, positions, read, None, encode_png):
                for name, ((png, _),) in made.items():
                    write_whole(paths[name], png)
                finished(len(made))
                yield stored(list(made))

"""Choosing which weights a model gets: a named file, one on disk, or a download."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import files, hub
from .archives import cache_dir, unpack_checkpoint
from .catalogue import MODELS, CheckpointError, Model
from .downloads import address_of, fetch

OFFICIAL_ADDRESS = "https://storage.googleapis.com/download.tensorflow.org/models"
Preference = Literal["auto", "official", "hub"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Location:
    origin: Literal["official", "hub", "file"]  # only our own download is known to be official
    path: Path

    def __str__(self) -> str:
        kind = {"official": "official archive", "hub": "hub port", "file": "file"}[self.origin]
        return f"{kind} {self.path}"


@dataclass(frozen=True)
class Store:
    checkpoint_dir: Path | None = None
    weights: Preference = "auto"

    @classmethod
    def of(cls, checkpoint_dir: str | Path | None, weights: Preference) -> Store:
        return cls(Path(checkpoint_dir) if checkpoint_dir else None, weights)

    def __post_init__(self) -> None:
        if self.weights not in ("auto", "official", "hub"):
            raise CheckpointError(f"weights must be auto, official or hub, not {self.weights!r}")
        if self.checkpoint_dir and not self.checkpoint_dir.is_dir():
            raise CheckpointError(f"--checkpoint_dir {self.checkpoint_dir} is not a folder")

    @property
    def folders(self) -> list[Path]:
        named = [self.checkpoint_dir] if self.checkpoint_dir else []
        return [*named, Path("checkpoints"), Path("models_tf"), Path("models"), cache_dir()]

    def uses_hub(self, model: Model) -> bool:
        """Whether a download would come from the hub."""
        if self.weights == "hub" and not model.port:
            ported = " and ".join(name for name, other in MODELS.items() if other.port)
            raise CheckpointError(f"--weights hub: {model.name} has no hub port; {ported} do")
        return model.port is not None and self.weights != "official"

    def on_disk(self, model: Model) -> Location | None:
        if self.weights != "hub":
            for folder in self.folders:
                if path := files.find_in(folder, model):
                    return Location("file", path.absolute())
            if path := files.find_in(cache_dir() / "official", model):
                return Location("official", path.absolute())
        if model.port and self.weights != "official" and (path := hub.cached_port(model.port)):
            return Location("hub", path)
        return None

    def locate(self, model: Model, checkpoint: Path | None = None) -> Location:
        """Return weights that are ready to read, downloading them if need be."""
        if checkpoint:
            return self._named(model, checkpoint)
        found = self.on_disk(model) or self._download(model)
        if found.origin == "hub":
            return found
        return Location(found.origin, files.resolve(found.path, model))

    def _named(self, model: Model, checkpoint: Path) -> Location:
        path = files.resolve(checkpoint.absolute(), model)
        is_port = path.suffix == ".safetensors"
        if is_port and not model.port:
            raise CheckpointError(f"{path}: {model.name} is read from TensorFlow checkpoints only")
        if self.weights == ("official" if is_port else "hub"):
            raise CheckpointError(f"--weights {self.weights} rules out the checkpoint {path}")
        return Location("hub" if is_port else "file", path)

    def _download(self, model: Model) -> Location:
        if self.uses_hub(model) and model.port:
            _log.info("Downloading %s from Hugging Face", model.port.repository)
            return Location("hub", hub.download_port(model.port))
        address = address_of(f"{model.archive}.tar.gz", OFFICIAL_ADDRESS)
        folder = cache_dir() / "official" / model.name

        def unpack(archive: Path, staged: Path) -> None:
            files.refuse_impostor(archive)
            unpack_checkpoint(archive, staged)
            if not files.find_in(staged, model):
                raise CheckpointError(f"{address} holds no checkpoint of {model.name}")

        try:
            fetch(address, model.sha256, folder, unpack)
        except CheckpointError as error:
            remedy = f"retry, or put {model.archive}.tar.gz in ./checkpoints"
            raise CheckpointError(f"{error}; {remedy}") from error
        return Location("official", folder.absolute())

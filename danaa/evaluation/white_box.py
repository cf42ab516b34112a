"""Whether a target is a model that the images were made on."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..checkpoints.catalogue import MODELS
from ..checkpoints.files import parts_of
from ..checkpoints.store import Store
from ..inputs.images import Size
from ..models.model import Model
from ..models.slim import SlimModel
from ..nets.architectures import IMAGE_SIZE
from ..probes import matches, summarise
from ..records.manifest import Probe, size_of
from ..records.results import Run
from .predictor import Predictor


class WhiteBoxes:
    """Weights settle it between slim models, and answers to the probe images between any others."""

    def __init__(self, store: Store, predictor_of: Callable[[Model], Predictor]) -> None:
        self._store, self._predictor_of = store, predictor_of
        self._probe_afresh = cache(self._probe)

    def _probe(self, name: str, path: str, fingerprint: str | None, size: Size) -> Probe | None:
        """Ask a slim source as a target would be asked, if its weights are still at hand."""
        file = Path(path) if parts_of(Path(path)) and Path(path).suffix != ".safetensors" else None
        if not file and not self._store.on_disk(MODELS[name]):
            return None
        source = SlimModel(MODELS[name], self._store, file)
        source.check()
        if source.weights.fingerprint != fingerprint:
            return None
        return summarise(self._predictor_of(source).probe(size))

    def holds(self, predictor: Predictor, run: Run) -> bool | None:
        """None if that cannot be told."""
        target, size, is_sure = predictor.target, size_of(run.image_size or IMAGE_SIZE), True
        for source in run.sources:
            is_slim, theirs = source.model in MODELS, source.weights
            if theirs.fingerprint and theirs.fingerprint == target.weights.fingerprint:
                return True
            if is_slim and isinstance(target, SlimModel):
                continue
            probes = [source.probe]
            # Old manifests have no probe, and most wrappers resize to the source's usual size.
            if is_slim and (not source.probe or size != SlimModel.size):
                probes.append(
                    self._probe_afresh(source.model, theirs.path, theirs.fingerprint, size)
                )
            outcomes = [matches(probe, predictor.probe(size)) for probe in probes if probe]
            if any(outcomes):
                return True
            is_sure = is_sure and bool(outcomes) and None not in outcomes
        return False if is_sure else None

"""The loaded models that a run's images are made on."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from .. import __version__
from ..attacks.attack import Attack
from ..attacks.cost import UncountableError
from ..attacks.options import SettingError
from ..attacks.scaling import Scale
from ..attacks.source import Source
from ..attacks.trial import try_out
from ..checkpoints.archives import cache_dir
from ..inputs.classes import is_imagenet
from ..messages import InputError, blamed_on, log, warn
from ..models.model import check_classes, refuse_copies
from ..models.slim import SlimModel
from ..nets.interface import Network, NetworkError
from ..runtime import Device
from ..session import Session, SourceChoice
from ..storage import Journal, digest_of
from .pool import Pool


def _network(choice: SourceChoice, device: Device, precision: str) -> Network:
    model = choice.model
    try:
        network = model.network(device, precision)
    except NetworkError as error:
        raise InputError(f"{model.name} cannot be a source: {error}") from error
    log.info("Source: %s; weights: %s %s", model.name, model.weights.origin, model.weights.path)
    return network


def check_shared(classes: Mapping[str, int]) -> None:
    """Sources are all aimed at one set of labels."""
    check_classes(classes, are_imagenets=False)
    if len({count for count in classes.values() if not is_imagenet(count)}) > 1:
        counts = ", ".join(f"{name} has {count}" for name, count in classes.items())
        raise InputError(f"sources must have the same classes, but {counts}")


class Sources:
    """Images take the largest source's size, and each source resizes them in its own graph."""

    def __init__(self, session: Session, choices: Sequence[SourceChoice]) -> None:
        self.choices, device = choices, session.start()
        self.precision = device.precision(session.wanted_precision)
        self.networks = [_network(choice, device, self.precision) for choice in choices]
        models = [choice.model for choice in choices]
        slim = (model for model in models if isinstance(model, SlimModel))
        refuse_copies({model.name: model.weights.fingerprint for model in slim})
        self.classes = {
            model.name: network.classes
            for model, network in zip(models, self.networks, strict=True)
        }
        check_shared(self.classes)
        if all(model.own_precision for model in models):
            self.precision = str(models[0].own_precision)
            if session.wanted_precision not in ("auto", self.precision):
                warn(f"--precision is ignored: {models[0].name} runs in {self.precision}")
        sizes = ((each.input_shape[0], each.input_shape[1]) for each in self.networks)
        self.size = session.image_size or max(sizes, key=math.prod)
        is_safe = all(getattr(network, "thread_safe", True) for network in self.networks)
        self.device = device if is_safe else replace(device, lanes=1)

    def at_layers(self, attack: Attack, as_named: bool = True) -> list[Source]:
        found = []
        for choice, network in zip(self.choices, self.networks, strict=True):
            name = choice.model.name
            try:
                found.append(attack.source_for(network, choice.layer if as_named else None))
            except SettingError as error:
                raise SettingError(f"{name}: {error}. `danaa models {name}` lists them") from error
        return found

    def _steps_that_fit(self, attack: Attack, passes: float) -> int:
        """Counting them takes three traces, so the answer is kept for models that are known."""
        sources, models = self.at_layers(attack), [each.model.identity for each in self.choices]
        layers = [source.layers for source in sources]
        key = digest_of(__version__, attack.name, attack.options, attack.threat, passes, self.size)
        key += digest_of(models, layers)
        journal: Journal[int] = Journal(cache_dir() / "preset_steps.jsonl")
        with suppress(OSError):
            if isinstance(known := journal.read().get(key), int):
                return known
        steps = max(Scale(sources).steps(attack, passes, {}), 1)
        if all(models):
            with suppress(OSError):
                journal.add({key: steps})
        return steps

    def _to_cost(self, attack: Attack, equal_cost: float | None) -> Attack:
        """A preset's own cost sets its default steps. What `equal_cost` sets counts as given."""
        own = attack.preset.passes if attack.preset and "num_iter" not in attack.given else None
        if not (own or equal_cost):
            return attack
        try:
            if own:
                steps = self._steps_that_fit(attack.with_options({}), own)
                attack = replace(attack, tuned={"num_iter": steps})
            counts = Scale(self.at_layers(attack)).counts(attack, equal_cost) if equal_cost else {}
        except UncountableError as error:
            if equal_cost:
                raise SettingError(f"{attack.name} has no cost to scale: {error}") from error
            return attack
        return attack.with_options({**attack.given, **counts})

    def fitted(self, attack: Attack, pool: Pool, equal_cost: float | None = None) -> Attack:
        """Suit the attack's defaults to the images, and refuse it if it cannot run here."""
        attack = attack.fitted_to((*self.size, 3))
        attack = replace(attack, pool=pool(self.size)) if attack.needs_pool else attack
        sources = self.at_layers(attack)
        if attack.origin:
            with blamed_on(attack.name):
                traces = [try_out(attack, source) for source in sources]
            attack = replace(attack, origin=replace(attack.origin, trace=traces[0]))
        return self._to_cost(attack, equal_cost)

"""A method, its modifiers and the values of all their options."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from .estimators import Estimator, Filter
from .importance import Weighing
from .layers import resolve_layers
from .lazy import Array
from .options import Option, Part, SettingError, Shape, find_option
from .origins import Origin
from .source import Model, Source
from .steps import Schedule
from .task import Method
from .threat import Budget, Threat
from .transforms import Transform
from .updates import PatchStep, Update

_COMMON = Budget.declared | Schedule.declared
# This is the order of a table's columns.
COMMON_OPTIONS = {key: _COMMON[key] for key in ("max_epsilon", "num_iter", *_COMMON)}


@dataclass(frozen=True)
class Preset:
    name: str
    attack: str
    options: Mapping[str, float]
    step_share: float  # alpha over max_epsilon
    passes: float | None = None  # if it takes as many steps as fit this many whole passes


@dataclass(frozen=True, eq=False)
class Attack:
    """Two are equal if they have the same name and options, whether given or left to default."""

    method_name: str
    method_type: type[Method]
    modifiers: Mapping[str, type[Part]]
    preset: Preset | None = None
    given: Mapping[str, float] = field(default_factory=dict)
    input_shape: Shape | None = None  # the images that the defaults are fitted to
    origin: Origin | None = None  # None if it is built in
    threat: Threat = field(default_factory=Threat)
    # These stand in for its own defaults, as a protocol or a preset's cost has them.
    tuned: Mapping[str, float] = field(default_factory=dict)
    tuned_share: float | None = None
    layer_name: str | None = None
    pool: Mapping[str, Array] = field(default_factory=dict)  # uint8 images, if it `needs_pool`

    def __post_init__(self) -> None:
        for role in Estimator, Update:
            if len(self._parts(role)) > 1:
                raise SettingError(
                    f"{self.name}: two of its parts are an {role.__name__}; drop one"
                )
        for key, modifier in self.modifiers.items():
            if issubclass(self.method_type, modifier):
                raise SettingError(f"{self.method_name} already has -{key}; drop it")
        if self.threat.targeted and not self.method.can_be_targeted:
            raise SettingError(f"{self.name} reads no class, so it cannot be targeted")
        if self.threat.norm != "linf" and isinstance(self.update, PatchStep):
            raise SettingError(
                f"{self.name}: -PI spills what exceeds an L-infinity budget; drop it"
            )

    @property
    def spelling(self) -> str:
        """The method and its modifiers, as papers write them."""
        if self.method_name == "MI-FGSM" and len(self.modifiers) == 1:
            (key,) = self.modifiers
            return f"{key}-FGSM" if key.endswith("I") else key
        return self.method_name + "-".join(["", *self.modifiers]).replace("PI-DI", "PD")

    @property
    def name(self) -> str:
        return self.preset.name if self.preset else self.spelling

    @property
    def part_types(self) -> tuple[type[Part], ...]:
        return self.method_type, *self.modifiers.values()

    @property
    def declared(self) -> dict[str, Option]:
        """The options that this attack reads."""
        parts: list[type[Part]] = [self.threat.budget_type, *self.part_types]
        return COMMON_OPTIONS | {key: each for part in parts for key, each in part.declared.items()}

    @property
    def options(self) -> dict[str, float]:
        chosen = {key: value for part in self.part_types for key, value in part.defaults.items()}
        chosen |= {**(self.preset.options if self.preset else {}), **self.tuned}
        values = {}
        for key, each in self.declared.items():
            default = each.fitted(chosen.get(key, each.default), self.input_shape)
            values[key] = each.checked(key, self.given.get(key, default))
        if "alpha" not in (*chosen, *self.given):
            shares = [each.step_share for each in (*self.part_types, self.preset) if each]
            share = self.tuned_share or next(filter(None, reversed(shares)), None)
            budget = values["max_epsilon"]
            values["alpha"] = budget * share if share else budget / values["num_iter"]
        return values

    @cached_property
    def method(self) -> Method:
        return self.method_type.among(self.options)

    @property
    def budget(self) -> Budget:
        return self.threat.budget_type.among(self.options)

    @property
    def schedule(self) -> Schedule:
        return Schedule.among(self.options)

    def _parts[Role: Part](self, role: type[Role] | Any) -> tuple[Role, ...]:
        """A method may play other roles too, by deriving from them."""
        parts = self.method, *(modifier.among(self.options) for modifier in self.modifiers.values())
        return tuple(part for part in parts if isinstance(part, role))

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return self._parts(Transform)

    @property
    def estimator(self) -> Estimator:
        return next(iter(self._parts(Estimator)), Estimator())

    @property
    def filters(self) -> tuple[Filter, ...]:
        return self._parts(Filter)

    @property
    def update(self) -> Update:
        return next(iter(self._parts(Update)), Update())

    @property
    def views(self) -> int:
        """Passes that each gradient averages over."""
        others = (each.views for each in self.transforms if id(each) != id(self.method))
        return self.method.views * math.prod(others)

    @property
    def reads_labels(self) -> bool:
        return self.threat.targeted or self.method.uses_labels

    @property
    def needs_pool(self) -> bool:
        return any(each.needs_pool for each in self.transforms)

    @property
    def weighs_features(self) -> bool:
        """Whether `weigh` and `explain` take it."""
        return isinstance(self.method, Weighing)

    def with_options(self, options: Mapping[str, Any]) -> Attack:
        """The same attack with only these options given. It must read each of them."""
        known = self.declared
        given = {key: find_option(key, known).checked(key, value) for key, value in options.items()}
        return replace(self, given=given)

    def check_fit(self, input_shape: Shape) -> None:
        for part in self.budget, *self._parts(Part):
            part.check_fit(input_shape)

    def fitted_to(self, input_shape: Shape) -> Attack:
        """Suit the defaults that are in pixels to these images. Given options stay as they are."""
        fitted = replace(self, input_shape=input_shape)
        fitted.check_fit(input_shape)
        return fitted

    def source_for(self, model: Model, layer_name: str | None = None) -> Source:
        """Choose the model's layers: those named, joined by `+`, or else the method's default."""
        if not (count := self.method.layers):
            return Source(model)
        layer_name = layer_name or self.layer_name
        names = layer_name.split("+") if layer_name else self.method.default_layers(model)
        if layer_name and len(names) != count:
            wanted = "one layer" if count == 1 else f"{count} layers, joined by +"
            raise SettingError(f"{self.name} attacks {wanted}, but was given {layer_name}")
        return Source(model, tuple(resolve_layers(model, names)))

    @property
    def weights_key(self) -> Hashable:
        """Equal for attacks that weigh the layer alike, and differ only in their steps."""
        if not self.method.shares_weights:
            return self
        parts = self.method, *(each for each in self.transforms if each.path_stream)
        shared = self.schedule.seed, self.threat.targeted, self.layer_name
        return *shared, *((type(part), *part.option_values.values()) for part in parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attack) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        # A file is run anew each time that it is named, so its hash stands for its class.
        is_file = self.origin and ".py:" in self.origin.spec
        code = None if is_file else self.method_type, self.origin
        return self.name, *code, self.threat, self.layer_name, *self.options.values()

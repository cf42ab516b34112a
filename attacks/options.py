"""Options, each declared by the part of an attack that reads it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Real
from typing import Any, ClassVar, Self, cast

Shape = tuple[int, int, int]  # of one image: rows, columns, channels
Fit = Callable[[float, Shape], float]  # from a default to the one for images of a shape


class SettingError(ValueError):
    """An unknown attack or option, or a value out of range."""


@dataclass(frozen=True)
class Option:
    meaning: str
    low: float
    high: float
    whole: bool = False
    odd: bool = False
    default: float = 0
    fit: Fit | None = None

    @property
    def range(self) -> str:
        kind = "an odd number" if self.odd else "a whole number" if self.whole else "a number"
        return f"{kind} from {self.low} to {self.high}"

    def checked(self, name: str, value: Any) -> float:
        number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else None
        if (
            number is None
            or not self.low <= number <= self.high
            or (self.whole and not number.is_integer())
            or (self.odd and number % 2 == 0)
        ):
            raise SettingError(f"{name} must be {self.range}, not {value!r}")
        return int(number) if self.whole else number

    def fitted(self, default: float, shape: Shape | None) -> float:
        """The default for images of this shape, as a value that the option takes."""
        if self.fit is None or shape is None:
            return default
        value = min(max(self.fit(default, shape), self.low), self.high)
        return int(value) | 1 if self.odd else round(value) if self.whole else float(f"{value:.6g}")


def option[Number: (int, float)](
    default: Number,
    meaning: str,
    low: float,
    high: float,
    odd: bool = False,
    fit: Fit | None = None,
) -> Number:
    """Declare an option in the body of a `Part`. It takes whole numbers if `default` is an int."""
    return cast(Number, Option(meaning, low, high, isinstance(default, int), odd, default, fit))


def find_option(name: str, known: Mapping[str, Option]) -> Option:
    if name not in known:
        nearest = ", ".join(get_close_matches(name, known, cutoff=0.4) or known)
        raise SettingError(f"no option {name!r}; nearest: {nearest}")
    return known[name]


class Part:
    """A piece of an attack. Its options are its attributes; a subclass may change a default."""

    declared: ClassVar[dict[str, Option]] = {}
    defaults: ClassVar[Mapping[str, float]] = {}  # for options that other parts declare
    step_share: ClassVar[float | None] = None  # alpha over max_epsilon, if not 1 / num_iter
    effort: ClassVar[tuple[str, ...]] = ()  # its options that count passes, for --equal_cost

    def __init_subclass__(cls) -> None:
        parents = (base for base in cls.__bases__ if issubclass(base, Part))
        cls.declared = {name: each for base in parents for name, each in base.declared.items()}
        for name, value in list(vars(cls).items()):
            if not isinstance(value, Option) and name in cls.declared:
                value = replace(cls.declared[name], default=value)
            if isinstance(value, Option):
                cls.declared[name] = replace(value, default=value.checked(name, value.default))
                setattr(cls, name, cls.declared[name].default)

    def __init__(self, **values: float) -> None:
        defaults = {name: each.default for name, each in self.declared.items()}
        for name, value in (defaults | values).items():
            vars(self)[name] = find_option(name, self.declared).checked(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        raise SettingError(
            f"{type(self).__name__} cannot set self.{name}, since one instance serves every source "
            "and batch; use a local variable, or objective_state for what changes between steps"
        )

    @classmethod
    def among(cls, options: Mapping[str, float]) -> Self:
        """Take this part's own from all of an attack's options."""
        return cls(**{name: options[name] for name in cls.declared})

    def check_fit(self, shape: Shape) -> None:
        """Refuse options that cannot work on images of this shape."""

    @property
    def option_values(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.declared}


class OptionValues:
    """Options as attributes. Reading one that is not among them is an error that says why."""

    def __init__(self, values: Mapping[str, float], why_not: str) -> None:
        vars(self).update(values)
        self._why_not = why_not

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise SettingError(f"the attack reads task.settings.{name}, {self._why_not}")

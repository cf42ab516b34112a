"""From whatever names an attack, a user's own included, to a configured attack."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from .attack import COMMON_OPTIONS, Attack
from .importance import Suppression, Weighing
from .options import Part, SettingError, find_option
from .origins import from_entry_point, from_file, from_object
from .registry import (
    METHODS,
    MODIFIERS,
    OPTIONS,
    PAPER_MODIFIERS,
    PRESETS,
    configure,
    make_attack,
    parse_modifiers,
)
from .task import Method, Objective, Task

_COUNTS = {"layers": 0, "views": 1}  # attributes that may be options, with their least values


def split_modifiers(spec: str) -> tuple[str, ...]:
    """Split `FILE.py:NAME-PD` or `ENTRY-POINT-PD` into the attack and its modifiers.

    Only whole words after a dash count, from the right, so a file's name may hold dashes.
    """
    head, words = spec, ""
    while "-" in head and parse_modifiers(word := head.rpartition("-")[2]):
        head, words = head.rpartition("-")[0], word + words
    if ":" in head and "-" in (name := head.rpartition(":")[2]):
        raise _no_modifier(name.rpartition("-")[2])
    return head, *parse_modifiers(words)


def _no_modifier(word: str) -> SettingError:
    return SettingError(f"no modifier -{word}; there are -{', -'.join(MODIFIERS)} and -PD")


@cache
def _method_of_function(function: Callable[[Task], Objective]) -> type[Method]:
    """Nothing says which settings a function reads, so it has the paper's and shares no weights."""
    parts = *(METHODS[name] for name in ("FIA", "BFA", "DANAA")), *PAPER_MODIFIERS.values()
    body: dict[str, Any] = {key: each for part in parts for key, each in part.declared.items()}
    if isinstance(function, Suppression):
        body |= {"importance": staticmethod(function.importance), "shares_weights": False}
        return type("Function", (Weighing,), body)
    body["objective"] = staticmethod(function)
    body["default_layers"] = lambda _, model: [model.default_layer] if model.default_layer else []
    return type("Function", (Method,), body)


def _takes_a_task(function: Any) -> bool:
    try:
        inspect.signature(function).bind("task")
    except TypeError, ValueError:
        return False
    return not isinstance(function, type)


def _check_declared(method: type[Method], name: str, taken: Collection[str]) -> None:
    if missing := sorted(method.__abstractmethods__):
        raise SettingError(f"{name} must define {' and '.join(missing)}")
    if method.__init__ is not Part.__init__:
        raise SettingError(f"{name} must not define __init__; declare its options with `option`")
    in_use = {*taken, *COMMON_OPTIONS, *dir(Method)} - _COUNTS.keys()
    for key in method.declared:
        if key in in_use:
            raise SettingError(
                f"{name} declares the option {key}, but that name is in use; rename it"
                + (", or set its default in `defaults`" if key in OPTIONS else "")
            )
    for key, value in method.defaults.items():
        find_option(key, OPTIONS | method.declared).checked(key, value)
    for key, least in _COUNTS.items():
        count = getattr(method(), key)
        lowest = method.declared[key].low if key in method.declared else count
        if not isinstance(count, int) or lowest < least:
            raise SettingError(f"{name}: {key} must be a whole number, at least {least}")


def method_of(definition: Any, name: str, *, taken: Collection[str]) -> type[Method]:
    """Check a subclass of `Method`, or make one from a function `objective(task)`.

    `taken` are the names of the caller's own flags and arguments, which no option may have.
    """
    if isinstance(definition, type) and issubclass(definition, Method):
        _check_declared(definition, name, taken)
        return definition
    if not _takes_a_task(definition):
        raise SettingError(
            f"{name} is not an attack: give a function objective(task), or a subclass of "
            "danaa.attacks.Method (the class, not an instance)"
        )
    return _method_of_function(definition)


def own_attack(
    definition: Any,
    name: str,
    modifiers: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    *,
    taken: Collection[str],
) -> Attack:
    """As `make_attack`, for what `method_of` takes. `name` is for display, without modifiers."""
    if name.upper() in map(str.upper, (*METHODS, *PRESETS, *MODIFIERS)):
        raise SettingError(f"{name} is the name of a built-in attack; give yours another")
    if unknown := [word for word in modifiers if not parse_modifiers(word)]:
        raise _no_modifier(unknown[0])
    chosen = parse_modifiers("".join(modifiers))
    inherited = getattr(definition, "__mro__", ())
    others = (each for each in (PAPER_MODIFIERS | chosen).values() if each not in inherited)
    in_use = {*taken} - OPTIONS.keys() | {key for each in others for key in each.declared}
    return configure(Attack(name, method_of(definition, name, taken=in_use), chosen), options)


def find_attack(
    spec: Any, options: Mapping[str, Any] | None = None, *, taken: Collection[str] = ()
) -> Attack:
    """Configure a built-in attack, a preset, `FILE.py:NAME`, an entry point or an object.

    A name may end in modifiers. An object takes them in a tuple: `(Drift, "PD")`.
    """
    if not isinstance(spec, str):
        definition, *modifiers = spec if isinstance(spec, tuple) and spec else (spec,)
        found = from_object(definition)
    elif ":" in spec or ".py" in spec:
        head, *modifiers = split_modifiers(spec)
        found = from_file(head)
    else:
        try:
            built_in = make_attack(spec)
        except SettingError:
            head, *modifiers = split_modifiers(spec)
            if (installed := from_entry_point(head)) is None:
                raise
            found = installed
        else:
            return configure(built_in, options)
    definition, origin = found
    return replace(
        own_attack(definition, origin.name, modifiers, options, taken=taken), origin=origin
    )

"""Short names for models, folders and defenses. The records keep the full ones."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from ..checkpoints.catalogue import MODELS, model_called
from ..messages import InputError, some
from ..records.audit import Audit
from ..records.results import Results
from ..records.versions import plain, typed

ShortNames = str | Sequence[str] | Mapping[str, str] | None  # as `LONG=SHORT`, or a mapping
_NAME_KEYS = {"model", "title", "source", "defense", "run", "runs"}


def _pairs(given: ShortNames) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(str(long), short) for long, short in given.items()]
    texts = [given] if isinstance(given, str) else given or []
    return [(long, short) for long, _, short in (text.rpartition("=") for text in texts)]


def checked_short_names(
    given: ShortNames, known: Collection[str], usual: str = ""
) -> dict[str, str]:
    """A short name with no `=` is for the `usual` one."""
    found, by_path = {}, {PurePath(name): name for name in known}
    for long, short in _pairs(given):
        model = model_called(long) if long else None
        name = by_path.get(PurePath(model.name if model else long)) if long else usual
        if not name or not short.strip():
            raise InputError(
                f"--short_names {long}={short}: write LONG=SHORT, where LONG is one of "
                f"{some(dict.fromkeys(known), 30)}"
            )
        found[name] = short.strip()
    shown = Counter(found.get(name, name) for name in set(known))
    if twice := [name for name, count in shown.items() if count > 1]:
        raise InputError(f"--short_names gives two things the name {some(twice)}")
    return found


def _shorter(name: str) -> Iterator[str]:
    """Ever longer forms of a name."""
    if name.startswith("timm:"):
        yield from (re.split(r"[:/]", name)[-1].partition(".")[0], name.removeprefix("timm:"))
    elif name not in MODELS:
        bare = re.sub(r"@[-0-9.]+:[-0-9.]+$", "", name)
        parts = PurePath(bare).parts
        last = re.sub(r"\.(keras|h5|py)(?=:|$)", "", parts[-1]) if parts else name
        yield from ("/".join([*parts[start:-1], last]) for start in range(len(parts) - 1, 0, -1))
        yield "/".join([*parts[:-1], last])
    yield name


def usual_short_name(name: str) -> str:
    return next(_shorter(name))


def names_in(record: Results | Audit) -> list[str]:
    runs = record.runs if isinstance(record, Results) else []
    found = [*record.weights, *(defense.name for defense in record.defenses)]
    found += [name for run in runs for name in (run.title, *(each.model for each in run.sources))]
    return list(dict.fromkeys(found))


def all_short_names(record: Results | Audit) -> dict[str, str]:
    """The user's, and for the rest the shortest form that no other has."""
    forms = {name: [*_shorter(name)] for name in names_in(record) if "+" not in name}
    uses = Counter(form for each in forms.values() for form in set(each))
    uses.update(record.short_names.values())
    usual = {
        name: next((form for form in each if uses[form] == 1), name) for name, each in forms.items()
    }
    return {name: short for name, short in usual.items() if short != name} | record.short_names


def renamed[Record: (Results, Audit)](record: Record, names: Mapping[str, str]) -> Record:
    """A copy that goes by these names."""
    if not names:
        return record
    names = {
        **{MODELS[name].title: short for name, short in names.items() if name in MODELS},
        **names,
    }
    # Only what looks like a path is replaced in a sentence, since a folder may be named `best`.
    paths = sorted((name for name in names if re.search(r"[/:@]", name)), key=len, reverse=True)
    in_text = re.compile(rf"(?<![\w/])({'|'.join(map(re.escape, paths))})(?![\w/])")

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: walk(each, name) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [walk(each, key) for each in value]
        if isinstance(value, str) and key in _NAME_KEYS:
            return names.get(value) or "+".join(names.get(part, part) for part in value.split("+"))
        if isinstance(value, str) and key in ("text", "reasons") and paths:
            return in_text.sub(lambda match: names[match[0]], value)
        return value

    return typed(walk(plain(record), ""), type(record))

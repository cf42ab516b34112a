"""Where a user's attack comes from: a file, an installed package or an object."""

import hashlib
import inspect
import re
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from .importance import Suppression
from .options import SettingError

ENTRY_POINT_GROUP = "danaa.attacks"


@dataclass(frozen=True)
class Origin:
    name: str  # for tables and folders
    spec: str  # how the user gave it, without modifiers
    sha256: str | None  # of the file that defines it; None if there is none, as in a notebook


@cache
def _run(path: Path, content: bytes) -> ModuleType:
    """Run the very bytes that are hashed, so that no cached or edited copy can stand in."""
    module = ModuleType(f"danaa_attack_{hashlib.sha256(content).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.append(str(path.parent))
    try:
        exec(compile(content, path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        problem = f"{type(error).__name__}: {error}"
        raise SettingError(f"{path.name}{''.join(lines[-1:])}: {problem}") from error
    finally:
        sys.path.remove(str(path.parent))
    return module


def from_file(spec: str) -> tuple[Any, Origin]:
    """Load `FILE.py:NAME`."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py"):
        raise SettingError(f"name an attack in a file as FILE.py:NAME, not {spec}")
    path = Path(file).expanduser().resolve()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SettingError(f"cannot read {file}: {error.strerror}") from error
    found = vars(_run(path, content))
    if name not in found:
        own = [key for key, each in found.items() if _module_of(each) == found["__name__"]]
        raise SettingError(f"{file} has no {name!r}; it defines {', '.join(own) or 'nothing'}")
    return found[name], Origin(f"{path.stem}.{name}", spec, hashlib.sha256(content).hexdigest())


def _written(definition: Any) -> Any:
    """The class or function that the user wrote."""
    return definition.importance if isinstance(definition, Suppression) else definition


def _module_of(definition: Any) -> str:
    return str(getattr(_written(definition), "__module__", ""))


def _file_hash(definition: Any) -> str | None:
    try:
        return hashlib.sha256(Path(inspect.getfile(_written(definition))).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return None


def from_object(definition: Any) -> tuple[Any, Origin]:
    name = getattr(_written(definition), "__name__", type(definition).__name__)
    module = _module_of(definition)
    short = re.sub(r"[^\w.]", "", f"{module.rpartition('.')[2]}.{name}")
    return definition, Origin(short, f"{module}:{name}", _file_hash(definition))


def from_entry_point(name: str) -> tuple[Any, Origin] | None:
    found = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if len(found) > 1:
        raise SettingError(f"several packages offer the attack {name}: {', '.join(sorted(found))}")
    if not found:
        return None
    ((value, entry),) = found.items()
    try:
        definition = entry.load()
    except Exception as error:
        raise SettingError(f"the attack {name} cannot be loaded from {value}: {error}") from error
    return definition, Origin(name, name, _file_hash(definition))

"""Where a user's attack comes from: a file, an installed package or an object."""

import hashlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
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
    trace: str | None = None  # the digest from its trial


def _files_beside(path: Path, names: Collection[str]) -> dict[str, Path]:
    """Those of the named modules that were found in the file's own folder."""
    found = {}
    for name in names:
        top, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
        places = path.parent / f"{top}.py", path.parent / top
        if top != "danaa" and (
            any(map(Path(file).is_relative_to, places)) if file else places[1].is_dir()
        ):
            found[name] = Path(file or places[1])
    return found


@contextmanager
def _beside(path: Path, helpers: list[Path]) -> Iterator[None]:
    """Let a file import its neighbours, then forget them, since another file has its own."""
    before, was_writing = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    # Bytecode goes by the second, so it can outlive a quick edit.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = was_writing
        for name, file in sorted(_files_beside(path, sys.modules.keys() - before).items()):
            del sys.modules[name]
            helpers += [file] if file.is_file() else []


def run_file(path: Path, is_alone: bool = False) -> tuple[ModuleType, str]:
    """Run a user's file. Return it, and a SHA-256 that also covers the neighbours it imported.

    A file that `is_alone` in its process runs as a script does, and only it is hashed.
    """
    path, helpers = path.resolve(), list[Path]()
    content = path.read_bytes()
    module = ModuleType(f"danaa_user_{hashlib.sha256(bytes(path) + content).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if is_alone:
        sys.path.insert(0, str(path.parent))
        sys.argv[:] = [str(path)]
    try:
        with nullcontext() if is_alone else _beside(path, helpers):
            # These are the very bytes that are hashed, so no edited copy can stand in.
            exec(compile(content, path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        problem = f"{type(error).__name__}: {error}"
        raise SettingError(f"{path.name}{''.join(lines[-1:])}: {problem}") from error
    return module, hashlib.sha256(b"".join([content, *map(Path.read_bytes, helpers)])).hexdigest()


def from_file(spec: str) -> tuple[Any, Origin]:
    """Load `FILE.py:NAME`."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py"):
        raise SettingError(f"name an attack in a file as FILE.py:NAME, not {spec}")
    if not (path := Path(file).expanduser()).is_file():
        raise SettingError(f"cannot read {file}: it is not a file")
    module, sha256 = run_file(path)
    found = vars(module)
    if name not in found:
        own = [key for key, each in found.items() if _module_of(each) == found["__name__"]]
        raise SettingError(f"{file} has no {name!r}; it defines {', '.join(own) or 'nothing'}")
    return found[name], Origin(f"{path.stem}.{name}", spec, sha256)


def _written(definition: Any) -> Any:
    """The class or function that the user wrote."""
    return definition.importance if isinstance(definition, Suppression) else definition


def _module_of(definition: Any) -> str:
    return str(getattr(_written(definition), "__module__", ""))


def _file_hash(definition: Any) -> str | None:
    try:
        return hashlib.sha256(Path(inspect.getfile(_written(definition))).read_bytes()).hexdigest()
    except OSError, TypeError:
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

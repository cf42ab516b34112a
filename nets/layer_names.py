"""Finding a layer by its op name or a short form of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from .interface import NetworkError


class LayerError(NetworkError):
    """A name that fits no layer, or several."""


def _tails(name: str) -> Iterator[str]:
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class LayerNames:
    """An op is named by any tail of its name, and a scope stands for its last op."""

    def __init__(self, ops_in_order: Iterable[str]) -> None:
        self._last_op: dict[str, str] = {}
        for op in ops_in_order:
            parts = op.split("/")
            for end in range(1, len(parts) + 1):
                if parts[end - 1] != parts[0]:
                    self._last_op["/".join(parts[:end])] = op
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path in self._last_op:
            for tail in _tails(path):
                self._paths[tail].append(path)

    def _matches(self, name: str) -> list[str]:
        paths = self._paths.get(name, [])
        # `Conv2d_1a_3x3` is slim's name for the stem's layer, though branches reuse it.
        top_level = [path for path in paths if len(set(path.removesuffix(name).split("/"))) <= 2]
        return list(dict.fromkeys(self._last_op[path] for path in top_level or paths))

    def resolve(self, name: str) -> str:
        """Return the full op name."""
        name = name.strip().removesuffix(":0").strip("/")
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            examples = ", ".join(self.shorten(op) for op in matches[:3])
            raise LayerError(f"layer {name!r} fits {len(matches)} layers, such as {examples}")
        nearest = get_close_matches(name, self._paths, cutoff=0.3)
        raise LayerError(
            f"no layer {name!r}" + (f"; nearest: {', '.join(nearest)}" if nearest else "")
        )

    def shorten(self, op: str) -> str:
        """Return the op's name without the network's scope, or its own scope if that names it."""
        top = op.split("/")[0]
        parts = [part for part in op.split("/") if part != top]
        forms = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        return next(form for form in forms if self._matches(form) == [op])

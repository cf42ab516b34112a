"""Choosing the layer that feature attacks use unless they are told another."""

import math
from collections import defaultdict
from collections.abc import Mapping

from .exported import Endpoint, Graph, Step

# Depth is the share of the network's multiplications that come before a layer.
_DEPTH = 0.35  # near ResNet-50's `layer2` and ViT-B's best block; see docs/pytorch-models.md
_LEEWAY = 0.25
_NESTING_COST = 0.1  # in depth, so that a whole block wins over a part of one


def _multiplications(step: Step, graph: Graph) -> int:
    if step.op not in ("conv", "linear", "matmul"):
        return 0
    name = step.inputs[1]
    shape = (graph.steps.get(name) or graph.constants[name]).shape
    return step.size * (shape[-2] if step.op == "matmul" else math.prod(shape[1:]))


def _depths(graph: Graph) -> dict[str, float]:
    total, counts = 0, {}
    for name, step in graph.steps.items():
        counts[name] = total = total + _multiplications(step, graph)
    return {name: count / max(total, 1) for name, count in counts.items()}


def _bottlenecks(graph: Graph) -> set[str]:
    """The steps that no shortcut or other branch bypasses."""
    awaited, found = {graph.output}, set()
    for name, step in reversed(list(graph.steps.items())):
        if awaited == {name}:
            found.add(name)
        awaited.discard(name)
        awaited.update(each for each in step.inputs if each in graph.steps)
    return found


def default_layer(graph: Graph, endpoints: Mapping[str, Endpoint]) -> str | None:
    """The end of a stage about a third of the way in, or failing that a block as deep."""
    depths, bottlenecks = _depths(graph), _bottlenecks(graph)
    depth = {path: depths[endpoint.step] for path, endpoint in endpoints.items()}
    # Backwards, so that a tie goes to the last module, which is the activation.
    paths = [path for path in reversed(depth) if 0 < depth[path] < 1]
    grids = {path for path in paths if endpoints[path].layer.grid not in (None, (1, 1))}
    trunk = {path for path in paths if endpoints[path].step in bottlenecks}

    def distance(path: str, wanted: float) -> float:
        return abs(depth[path] - wanted) + _NESTING_COST * path.count(".")

    stages = defaultdict(list)
    for path in paths:
        if path in grids and path in trunk:
            stages[endpoints[path].layer.grid].append(path)
    ends = [min(stage, key=lambda path: distance(path, 1)) for stage in stages.values()]
    if near := [path for path in ends[1:] if abs(depth[path] - _DEPTH) < _LEEWAY]:
        return min(near, key=lambda path: abs(depth[path] - _DEPTH))

    def faults(path: str) -> tuple[bool, bool, bool, float]:
        is_far = abs(depth[path] - _DEPTH) > _LEEWAY
        return is_far, path not in grids, path not in trunk, distance(path, _DEPTH)

    return min(paths, key=faults, default=None)

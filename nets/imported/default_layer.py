"""Choosing the layer that feature attacks use unless they are told another."""

import math
from collections.abc import Mapping

from .exported import Endpoint, Graph, Step

# Depth is the share of the network's multiplications that come before a layer.
BLOCK_DEPTH = 1 / 2  # for networks of one resolution, such as ViTs; see docs/pytorch-models.md
_STAGE_DEPTH = 0.35  # the slim networks' defaults lie around it
_STAGE_LEEWAY = 0.25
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
    """The end of a stage about a third of the way in, or failing that a block at `BLOCK_DEPTH`."""
    depths, bottlenecks = _depths(graph), _bottlenecks(graph)
    depth = {path: depths[endpoint.step] for path, endpoint in endpoints.items()}
    inner = [path for path in endpoints if 0 < depth[path] < 1]
    grids = [path for path in inner if endpoints[path].layer.grid not in (None, (1, 1))]
    on_the_trunk = [path for path in grids or inner if endpoints[path].step in bottlenecks]
    # Of modules that are equally deep, the outermost and then the last wins: the activation.
    paths = sorted(on_the_trunk or grids or inner, key=lambda path: (depth[path], -path.count(".")))
    stage_ends = list({endpoints[path].layer.grid: path for path in paths}.values())[:-1]
    if near := [path for path in stage_ends if abs(depth[path] - _STAGE_DEPTH) < _STAGE_LEEWAY]:
        return min(near, key=lambda path: abs(depth[path] - _STAGE_DEPTH))
    return min(
        reversed(paths),
        key=lambda path: abs(depth[path] - BLOCK_DEPTH) + _NESTING_COST * path.count("."),
        default=None,
    )

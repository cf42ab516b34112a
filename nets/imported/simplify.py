"""From recordings at two batch sizes to one short graph for any size."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ..interface import NetworkError
from .exported import Graph, Shape, Step

BATCH_SIZES = (2, 3)  # not 1, at which PyTorch skips ops and broadcasts


def pruned(graph: Graph, output: str) -> Graph:
    """Keep only what `output` is computed from."""
    needed = {output}
    for name, step in reversed(list(graph.steps.items())):
        if name in needed:
            needed.update(step.inputs)
    return Graph(
        {name: step for name, step in graph.steps.items() if name in needed},
        {name: value for name, value in graph.constants.items() if name in needed},
    )


def _varies(what: str) -> NetworkError:
    return NetworkError(f"not handled: {what} changes with the batch's size, or from run to run")


def _any_batch_shape(few: Shape, more: Shape, what: str) -> Shape:
    if len(few) != len(more):
        raise _varies(what)
    shape = tuple(a if a == b else -(a // BATCH_SIZES[0]) for a, b in zip(few, more, strict=True))
    for size, recorded in zip(BATCH_SIZES, (few, more), strict=True):
        if recorded != tuple(side if side >= 0 else -side * size for side in shape):
            raise _varies(what)
    if sum(side < 0 for side in shape) > 1:
        raise NetworkError(f"not handled: {what} pairs each image with the others of its batch")
    return shape


def for_any_batch(few: Graph, more: Graph) -> Graph:
    """A size that grew with the batch is a multiple of it. Nothing else may differ."""
    if list(few.steps) != list(more.steps) or list(few.constants) != list(more.constants):
        raise _varies("the sequence of ops")
    steps, constants = {}, {}
    for name, step in few.steps.items():
        what, other = f"an argument of {step.op}", more.steps[name]
        if replace(step, shape=other.shape) != other:
            raise _varies(what)
        for constant in (each for each in step.inputs if each in few.constants):
            values = few.constants[constant], more.constants[constant]
            shape = _any_batch_shape(values[0].shape, values[1].shape, what)
            own = np.asarray(values[0][tuple(slice(abs(side)) for side in shape)])
            for size, value in zip(BATCH_SIZES, values, strict=True):
                copies = [size if side < 0 else 1 for side in shape]
                if not np.array_equal(np.tile(own, copies), value):
                    raise _varies(what)
            if own.shape == shape:
                constants[constant] = own
            else:  # such as a class token, expanded over the batch
                constants[f"{constant}_once"] = own
                steps[constant] = Step("for_each_image", (f"{constant}_once",), shape)
        steps[name] = replace(step, shape=_any_batch_shape(step.shape, other.shape, step.op))
    return Graph(steps, constants)


def without_softmax(graph: Graph) -> Graph | None:
    """Return the graph up to its final softmax, or None if it has none."""
    step = last = graph.steps[graph.output]
    while step.op in ("reshape", "log", "exp") and step.inputs[0] in graph.steps:
        step = graph.steps[step.inputs[0]]
    if step.op not in ("softmax", "log_softmax"):
        return None
    if step.shape[step.integers("axis")[0]] != math.prod(last.shape[1:]):
        return None
    steps = {**graph.steps, "logits": Step("reshape", step.inputs, last.shape)}
    return pruned(Graph(steps, graph.constants), "logits")


def with_batch_norm_folded(graph: Graph) -> Graph:
    """The convolution takes the batch norm's name. Its own goes, as its value is never computed."""
    steps, constants = dict(graph.steps), dict(graph.constants)
    readers = Counter(name for step in steps.values() for name in step.inputs)
    for name, norm in graph.steps.items():
        if norm.op != "batch_norm" or readers[norm.inputs[0]] > 1:
            continue
        conv = steps.get(norm.inputs[0])
        if conv and conv.op == "conv" and {*conv.inputs[1:], *norm.inputs[1:]} <= constants.keys():
            scale, shift = (constants[each].ravel() for each in norm.inputs[1:])
            kernel, *bias = (constants[each] for each in conv.inputs[1:])
            constants[f"{name}_kernel"] = kernel * scale[:, None, None, None]
            constants[f"{name}_bias"] = shift + bias[0] * scale if bias else shift
            steps[name] = replace(conv, inputs=(conv.inputs[0], f"{name}_kernel", f"{name}_bias"))
    return pruned(Graph(steps, constants), graph.output)

"""What an attack costs, counted from the graphs that run it.

The arithmetic is that of convolutions and matrix products, at two operations for each multiply-add.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .graphs import Program
from .lazy import Tensor, np, tf
from .ops import NOT_COUNTED, gradients
from .source import PASS, Source

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_LOOPS = {"While", "StatelessWhile"}
_CHOICES = {"If", "StatelessIf", "Case", "StatelessCase"}
_READ_ONLY_SHAPES = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
# A network's faster form counts as the direct one, so that a cost is the same on any device.
_STANDS_FOR = re.compile(r"counts_(\d+)_for_(\d+)_products")
_OPAQUE = re.compile(r"Conv(?!ert)|MatMul|Einsum|PyFunc|Xla(Call|Dot)|Cudnn|LSTM|GRU")


class UncountableError(ValueError):
    """The graph alone does not say how much work it does."""


@dataclass(frozen=True)
class Cost:
    """For one image."""

    passes: float  # runs of a source, whole or only as far as a layer, with their gradients
    gflop: float


def _shape(tensor: Tensor) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise UncountableError(f"the shape of {tensor.name} is not fixed")
    return list(tensor.shape)


def _einsum_products(op: Any) -> int:
    if len(op.inputs) == 1:
        return 0
    sizes: dict[str, int] = {}
    batches = []
    terms = op.get_attr("equation").decode().partition("->")[0].split(",")
    for term, shape in zip(terms, map(_shape, op.inputs), strict=True):
        before, _, after = term.partition("...")
        rest = len(shape) - len(after)
        sizes |= zip(before + after, shape[: len(before)] + shape[rest:], strict=True)
        batches.append(shape[len(before) : rest])
    return math.prod([*sizes.values(), *np.broadcast_shapes(*batches)])


def _convolution_products(op: Any) -> int:
    """A gradient has as many products as the convolution that it belongs to."""
    kernel = _shape(op.outputs[0] if "BackpropFilter" in op.type else op.inputs[1])
    result = _shape(op.inputs[2] if "Backprop" in op.type else op.outputs[0])
    if not op.type.startswith("Depthwise"):
        return math.prod(result + kernel[:-1])
    # A 1x1 depthwise kernel only scales each value, which is not counted in any other form either.
    return 0 if kernel[:2] == [1, 1] else math.prod(result + kernel[:2])


def _products(op: Any) -> int:
    if re.fullmatch(r"MatMul|BatchMatMul(V\d)?", op.type):
        transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        return math.prod(_shape(op.outputs[0])) * _shape(op.inputs[0])[-2 if transposed else -1]
    if re.match("Conv[23]D|DepthwiseConv2dNative", op.type):
        return _convolution_products(op)
    if op.type == "Einsum":
        return _einsum_products(op)
    if _OPAQUE.search(op.type):
        raise UncountableError(f"the work inside {op.type} is not known")
    return 0


def _functions(op: Any, *attributes: str) -> list[Any]:
    # TensorFlow has no public way from an op to the graphs that it calls.
    names = tf.nest.flatten([op.get_attr(attribute) for attribute in attributes])
    return [op.graph._get_function(each.name).graph for each in names]


def _origin(tensor: Tensor) -> Any:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _place(tensor: Tensor) -> int | None:
    """Which argument of its function a tensor is."""
    return next((at for at, each in enumerate(tensor.graph.inputs) if each is tensor), None)


def _rounds(loop: Any) -> float:
    """How often a loop runs, if it counts up to a constant; otherwise NaN."""
    condition, body = _functions(loop, "cond", "body")

    def start_and_step(tensor: Tensor) -> tuple[Any, Any]:
        if (place := _place(tensor)) is None:
            return tf.get_static_value(tensor), 0
        start, after = tf.get_static_value(loop.inputs[place]), _origin(body.outputs[place])
        if after.op.type == "AddV2" and _origin(after.op.inputs[0]) is body.inputs[place]:
            return start, tf.get_static_value(after.op.inputs[1])
        return start, 0 if after is body.inputs[place] else None

    def limit(test: Any) -> float:
        terms = [_origin(each) for each in test.op.inputs]
        if test.op.type == "LogicalAnd":
            return float(np.min([limit(term) for term in terms]))
        if test.op.type == "Less":
            (start, step), (end, drift) = map(start_and_step, terms)
            if start is not None and end is not None and step and drift == 0:
                return float(max(math.ceil((end - start) / step), 0))
        return math.nan

    return limit(_origin(condition.outputs[0]))


@dataclass
class _Frame:
    """One use of a function's graph."""

    times: float  # NaN if that depends on the data
    call: Any = None
    caller: _Frame | None = None
    seen: set[str] = field(default_factory=set)
    inner: dict[str, _Frame] = field(default_factory=dict)


def _ends(graph: Any) -> list[Any]:
    return [*graph.outputs, *graph.control_outputs]


def _running(graph: Any) -> Iterator[tuple[Any, float]]:
    """The ops that the results need, and how often each runs. TensorFlow drops the others."""
    top = _Frame(1)
    waiting = [(top, end) for end in _ends(graph)]
    while waiting:
        frame, needed = waiting.pop()
        op = getattr(needed, "op", needed)
        if op.type in _CALLS:
            (called,) = _functions(op, "f")
            inner = frame.inner.setdefault(op.name, _Frame(frame.times, op, frame))
            results = [] if needed is op else [called.outputs[needed.value_index]]
            waiting += [(inner, end) for end in (*results, *called.control_outputs)]
            continue
        if op.name in frame.seen:
            continue
        frame.seen.add(op.name)
        yield op, frame.times
        if op.type in _LOOPS:
            rounds = frame.times * _rounds(op)
            frames = [(_Frame(rounds), each) for each in _functions(op, "cond", "body")]
            waiting += [(inner, end) for inner, each in frames for end in _ends(each)]
        elif op.type in _CHOICES:
            branches = ["branches"] if "Case" in op.type else ["then_branch", "else_branch"]
            frames = [(_Frame(math.nan), each) for each in _functions(op, *branches)]
            waiting += [(inner, end) for inner, each in frames for end in _ends(each)]
        elif op.type == "Placeholder" and frame.caller:
            waiting.append((frame.caller, frame.call.inputs[_place(op.outputs[0])]))
        if op.type not in _READ_ONLY_SHAPES:
            waiting += [(frame, each) for each in (*op.inputs, *op.control_inputs)]


def cost_of(traces: Sequence[Any]) -> Cost:
    """Sum graphs from `Program.traced`, each of which takes a batch of images first."""
    passes = gflop = 0.0
    for traced in traces:
        images = traced.inputs[0].shape[0]
        for op, times in _running(traced.graph):
            if op.type == "Identity" and PASS in op.name:
                passes += times * _shape(op.outputs[0])[0] / images
            elif NOT_COUNTED not in op.name and (products := _products(op)):
                if saving := _STANDS_FOR.search(op.name):
                    products = products * int(saving[1]) // int(saving[2])
                gflop += times * 2 * products / images / 1e9
    if math.isnan(passes + gflop):
        raise UncountableError("a loop or a branch does work that depends on the data")
    return Cost(passes, gflop)


def whole_pass(source: Source) -> Cost:
    """One pass to the logits and back to the image: the unit for comparing budgets."""
    program = Program(lambda x: gradients(tf.nn.softmax(source.logits(x))[:, 0], x))
    return cost_of([program.traced(np.zeros([1, *source.model.input_shape], np.float32))])

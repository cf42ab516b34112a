"""Edits to a graph's nodes that save time. A layer that is asked for stays as it is."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import tensorflow as tf

_Attribute = tf.compat.v1.AttrValue


class _Nodes:
    """A network's nodes by name, to be edited. Patterns are looked up in the unedited ops."""

    def __init__(self, operations: Sequence[tf.Operation], outputs: Collection[str]) -> None:
        self._operations, self._outputs = operations, outputs
        self.by_name = {op.name: op.node_def for op in operations}

    def runs(self, *types: str) -> Iterator[list[tf.Operation]]:
        """Chains of ops of these types whose inner values nothing else reads."""
        for last in self._operations:
            if last.type != types[-1]:
                continue
            run = [last]
            while len(run) < len(types) and run[0].inputs:
                run.insert(0, run[0].inputs[0].op)
            if tuple(op.type for op in run) == types and not any(
                op.name in self._outputs or len(op.outputs[0].consumers()) > 1 for op in run[:-1]
            ):
                yield run

    def put(self, name: str, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        self.by_name[name] = tf.compat.v1.NodeDef(name=name, op=op, input=inputs, attr=attributes)
        return name

    def integers(self, name: str, values: int | list[int]) -> str:
        tensor = tf.make_tensor_proto(values, tf.int32)
        return self.put(
            name, "Const", [], dtype=_Attribute(type=tensor.dtype), value=_Attribute(tensor=tensor)
        )


def _is_projection(conv: tf.Operation) -> bool:
    return bool(conv.inputs[1].shape[:2] == (1, 1) and set(conv.get_attr("strides")) == {1})


def _pool_after_projection(nodes: _Nodes) -> None:
    """The two commute, and the 1x1 convolution leaves a quarter of the channels or fewer."""
    for run in nodes.runs("AvgPool", "Conv2D", "BiasAdd", "Relu"):
        if _is_projection(run[1]):
            pool, conv, bias, relu = (nodes.by_name[op.name] for op in run)
            conv.input[0], pool.input[0], relu.input[0] = pool.input[0], bias.name, pool.name


def _merge_projections(nodes: _Nodes) -> None:
    """One 1x1 convolution for all branches, so that their input's gradient needs no long sum."""
    siblings = defaultdict(list)
    for run in nodes.runs("Conv2D", "BiasAdd", "Relu"):
        if _is_projection(run[0]):
            siblings[run[0].inputs[0].name].append(run)
    for runs in (runs for runs in siblings.values() if len(runs) > 1):
        convs, biases, relus = (
            [nodes.by_name[op.name] for op in ops] for ops in zip(*runs, strict=True)
        )
        place, dtype = f"{relus[0].name}/merged", relus[0].attr["T"]
        last_axis, count = nodes.integers(f"{place}/axis", -1), _Attribute(i=len(runs))
        for first, *others in (convs, biases):
            parameters = [node.input[1] for node in (first, *others)]
            first.input[1] = nodes.put(
                f"{first.name}/merged", "ConcatV2", [*parameters, last_axis], T=dtype, N=count
            )
            for node in others:
                del nodes.by_name[node.name]
        activated = nodes.put(place, "Relu", [biases[0].name], T=dtype)
        depths = nodes.integers(f"{place}/depths", [run[-1].outputs[0].shape[-1] for run in runs])
        split = nodes.put(
            f"{place}/split",
            "SplitV",
            [activated, depths, last_axis],
            T=dtype,
            Tlen=nodes.by_name[depths].attr["dtype"],
            num_split=count,
        )
        for index, relu in enumerate(relus):
            nodes.put(relu.name, "Identity", [f"{split}:{index}"], T=dtype)


def _scale_by_convolution(nodes: _Nodes) -> None:
    """oneDNN does a depthwise convolution, its bias and its ReLU in one pass."""
    for product, _, _ in nodes.runs("Mul", "BiasAdd", "Relu"):
        grid, factors = (tensor.shape for tensor in product.inputs)
        if len(grid) != 4 or factors != grid[3:]:
            continue
        (values, scale), dtype = product.node_def.input, product.node_def.attr["T"]
        shape = nodes.integers(f"{product.name}/shape", [1, 1, -1, 1])
        kernel = nodes.put(f"{product.name}/kernel", "Reshape", [scale, shape], T=dtype)
        nodes.put(
            product.name,
            "DepthwiseConv2dNative",
            [values, kernel],
            T=dtype,
            strides=_Attribute(list={"i": [1, 1, 1, 1]}),
            padding=_Attribute(s=b"VALID"),
        )


def _keep_sums_apart(nodes: _Nodes) -> None:
    """TensorFlow would fuse a shortcut's sum into the convolution before it.

    That kernel keeps its buffers in the op (`fuse_add_src_` in mkl_conv_ops.cc), so two batches
    running at once can crash, or take each other's values.
    """
    for (add,) in nodes.runs("AddV2"):
        node = nodes.by_name[add.name]
        for index, term in enumerate(node.input):
            shape = _Attribute(
                shape=tf.TensorShape([None] * add.inputs[index].shape.rank).as_proto()
            )
            node.input[index] = nodes.put(
                f"{add.name}/term_{index}", "EnsureShape", [term], T=node.attr["T"], shape=shape
            )


def rewritten(
    operations: Sequence[tf.Operation], outputs: Collection[str], dtype: str, for_xla: bool
) -> list[Any]:
    """Return the ops' nodes. XLA fuses for itself, so it gets only what saves arithmetic."""
    nodes = _Nodes(operations, outputs)
    if dtype != "float32":  # float32 keeps the official order, and so its rounding
        _pool_after_projection(nodes)
        if not for_xla:
            _merge_projections(nodes)
            _scale_by_convolution(nodes)
    if not for_xla:
        _keep_sums_apart(nodes)
    return list(nodes.by_name.values())

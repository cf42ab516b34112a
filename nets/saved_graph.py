"""A traced TensorFlow function as plain ops, any part of which can be copied into another graph."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import tensorflow as tf

Output = tuple[str, int]  # a node's name, and which of its results
Values = dict[Output, tf.Tensor]

CALLED = ">"  # joins the name of a call to the names of the nodes inside it
_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_SUMS = {"Add", "AddV2", "AddN"}
_READS_ONLY_SHAPE = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}


@dataclass
class _Body:
    """One call of a function: where its nodes went, and what it was given."""

    prefix: str
    arguments: dict[str, Output]
    asked_for_xla: bool = False


@dataclass
class Node:
    type: str
    inputs: list[Output]
    attributes: Mapping[str, Any]
    body: _Body


def output_of(tensor: tf.Tensor) -> Output:
    return tensor.op.name, tensor.value_index


@cache
def _has_every_convolution() -> bool:
    """Without oneDNN, a CPU has grouped and channels-first convolutions only through XLA."""
    try:
        with tf.init_scope():
            grouped = tf.ones([1, 1, 1, 2])
            tf.raw_ops.Conv2DBackpropInput(
                input_sizes=grouped.shape,
                filter=grouped,
                out_backprop=grouped,
                strides=[1] * 4,
                padding="VALID",
            )
    except tf.errors.OpError:
        return False
    return True


class FlatGraph:
    """A function from one tensor to one tensor, with the functions that it calls inlined."""

    def __init__(self, function: Any) -> None:
        self._function = function  # It keeps the variables and any Python callbacks alive.
        self.input, *captures = map(output_of, function.inputs)
        self._captured = dict(zip(captures, function.captured_inputs, strict=True))
        definition = function.graph.as_graph_def(add_shapes=True)
        self._functions = {each.signature.name: each for each in definition.library.function}
        self.nodes: dict[str, Node] = {}
        self._same_as: dict[Output, Output] = {}
        self._inline(definition.node, _Body("", {}))
        for node in self.nodes.values():
            node.inputs = [self.origin(each) for each in node.inputs]
        self.output = self.origin(output_of(function.outputs[0]))
        self.has_control_flow = any(
            value.HasField("func") or value.list.func
            for name in self.upstream([self.output])
            for value in self.nodes[name].attributes.values()
        )

    def _inline(self, nodes: Sequence[Any], body: _Body) -> Callable[[str], Output]:
        """Add the nodes, and return a reader for the names that they give to tensors."""
        types = {node.name: node.op for node in nodes}

        def read(text: str) -> Output:
            name, *place = text.split(":")  # It is NODE, NODE:INDEX or NODE:RESULT:INDEX.
            index = int(place[-1]) if place else 0
            if len(place) == 2:
                results = self._function.graph.op_def_for_type(types[name]).output_arg
                index += [result.name for result in results].index(place[0])
            return body.arguments.get(text, (body.prefix + name, index))

        for node in nodes:
            name = body.prefix + node.name
            inputs = [read(text) for text in node.input if not text.startswith("^")]
            if node.op not in _CALLS:
                self.nodes[name] = Node(node.op, inputs, node.attr, body)
                continue
            callee = self._functions[node.attr["f"].func.name]
            given = zip((each.name for each in callee.signature.input_arg), inputs, strict=True)
            for_xla = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
            read_inside = self._inline(callee.node_def, _Body(name + CALLED, dict(given), for_xla))
            for index, result in enumerate(callee.signature.output_arg):
                self._same_as[name, index] = read_inside(callee.ret[result.name])
        return read

    def origin(self, output: Output) -> Output:
        """Follow a call's result to the node that computes it."""
        while output in self._same_as:
            output = self._same_as[output]
        return output

    def upstream(self, outputs: Iterable[Output], known: Collection[Output] = ()) -> list[str]:
        """The nodes that the outputs need beyond what is known, each after its inputs."""
        order: list[str] = []
        seen: set[str] = set()
        pending = [(output, False) for output in outputs]
        while pending:
            output, is_ready = pending.pop()
            if is_ready:
                order.append(output[0])
            elif output[0] not in seen and output not in known:
                seen.add(output[0])
                pending.append((output, True))
                pending += [(each, False) for each in reversed(self.nodes[output[0]].inputs)]
        return order

    def between(self, end: Output, avoiding: Collection[str] = ()) -> list[str]:
        """The nodes that carry the input's values to `end` through none of these types of op."""
        reached = {self.input[0]: None}
        for name in self.upstream([end]):
            node = self.nodes[name]
            carries = node.type not in _READS_ONLY_SHAPE and node.type not in avoiding
            if carries and any(source in reached for source, _ in node.inputs):
                reached[name] = None
        needed = {end[0]}
        for name in reversed(reached):
            if name in needed:
                needed.update(source for source, _ in self.nodes[name].inputs)
        return [name for name in reached if name in needed]

    def constant(self, output: Output) -> Any:
        """Return a value that is known without running the graph, or None."""
        if any(self.nodes[name].type == "Placeholder" for name in self.upstream([output])):
            return None
        with tf.Graph().as_default():
            return tf.get_static_value(self.copy([output], {})[0])

    def copy(self, outputs: Sequence[Output], values: Values) -> list[tf.Tensor]:
        """Compute the outputs in the current graph, adding to `values` whatever they lack."""
        if self.has_control_flow:
            self._function.add_to_graph()  # This brings the bodies of its loops and branches.
        values.update(self._captured)
        for name in self.upstream(outputs, values):
            results = self._copy_node(name, values)
            values.update(((name, index), result) for index, result in enumerate(results))
        return [values[output] for output in outputs]

    def advance_seeds(self, values: Values) -> None:
        """No output needs the ops that step a generator, so a copy would always draw the same."""
        for name, node in self.nodes.items():
            if (
                node.type == "AssignVariableOp"
                and tf.as_dtype(node.attributes["dtype"].type).is_integer
            ):
                self.copy(node.inputs, values)
                self._copy_node(name, values)

    def _copy_node(self, name: str, values: Values) -> Sequence[tf.Tensor]:
        node = self.nodes[name]
        inputs = [values[each] for each in node.inputs]
        if node.type == "IdentityN" and "_gradient_op_type" in node.attributes:
            return self._with_gradient(name, inputs, values)
        if node.type in _SUMS:
            # This stops oneDNN from fusing the sum into a convolution, which is not thread-safe.
            inputs = [tf.ensure_shape(term, term.shape) for term in inputs]
        attributes = dict(node.attributes)
        attributes.pop("_class", None)  # It names nodes of the old graph.
        shapes = attributes.pop("_output_shapes", None)

        def create(*inputs: tf.Tensor) -> list[tf.Tensor]:
            graph = tf.compat.v1.get_default_graph()
            return list(graph.create_op(node.type, list(inputs), attrs=attributes).outputs)

        if node.type == "Conv2D" and node.body.asked_for_xla and not _has_every_convolution():
            create = tf.function(create, autograph=False, jit_compile=True)
        results = create(*inputs)
        for result, shape in zip(results, shapes.list.shape if shapes else (), strict=False):
            result.set_shape(shape)
        return results

    def _with_gradient(
        self, name: str, inputs: Sequence[tf.Tensor], values: Values
    ) -> list[tf.Tensor]:
        """A custom gradient reads tensors of the graph that defined it, so give it their copies."""
        node = self.nodes[name]
        attributes = {key: node.attributes[key] for key in ("T", "_gradient_op_type")}

        def original(*seeds: tf.Tensor) -> Any:
            op = seeds[0].graph.create_op("IdentityN", list(seeds), attrs=attributes)
            return tf.gradients(op.outputs, list(seeds), list(seeds))

        def copy_of(tensor: tf.Tensor) -> tf.Tensor:
            if not tf.is_symbolic_tensor(tensor):
                return tensor
            # This raises a KeyError if the tensor belongs to another function than the op does.
            tensor.graph.get_operation_by_name(name.removeprefix(node.body.prefix))
            given = zip(tensor.graph.inputs, node.body.arguments.values(), strict=False)
            inside = node.body.prefix + tensor.op.name, tensor.value_index
            source = next((output for argument, output in given if argument is tensor), inside)
            return self.copy([self.origin(source)], dict(values))[0]

        def backward(*incoming: tf.Tensor | None) -> list[tf.Tensor | None]:
            seeds = [
                tf.zeros_like(like) if seed is None else tf.convert_to_tensor(seed)
                for seed, like in zip(incoming, inputs, strict=True)
            ]
            traced = tf.function(original, autograph=False).get_concrete_function(*seeds)
            arguments = [*seeds, *map(copy_of, traced.captured_inputs)]
            types = [each.dtype for each in traced.outputs]
            found = iter(tf.raw_ops.PartitionedCall(args=arguments, Tout=types, f=traced))
            return [
                None if each is None else tf.ensure_shape(next(found), like.shape)
                for each, like in zip(traced.structured_outputs, inputs, strict=True)
            ]

        return list(tf.custom_gradient(lambda *same: (same, backward))(*inputs))

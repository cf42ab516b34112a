"""What a graph's structure says of its layers: where they lie in the image, and which to attack."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .interface import Layer
from .saved_graph import FlatGraph, Node, Output

Shapes = Mapping[Output, tuple[int, ...]]  # without the batch's axis

_CONVOLUTIONS = {"Conv", "Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput"}
PRODUCTS = {*_CONVOLUTIONS, "MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"}
_RESIZES = {"Pad", "PadV2", "MirrorPad", "StridedSlice", "Slice", "BatchToSpaceND"}
_MAKES_GRID = {*_CONVOLUTIONS, "MaxPool", "AvgPool", "ExtractImagePatches"}
_REORDERS = {"GatherV2", "GatherNd", "ReverseV2", "Roll"}
_DEFAULT_DEPTH = 0.3  # as a share of the convolutions and matrix products


class _Place(NamedTuple):
    """The grid that a value descends from, and the class tokens that were put before it."""

    rows: int
    columns: int
    class_tokens: int = 0

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int] | None:
        if len(shape) == 3 and shape[0] * self.columns == shape[1] * self.rows:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] == self.class_tokens + self.rows * self.columns:
            return self.rows, self.columns
        return None


def _loses_place(graph: FlatGraph, node: Node) -> bool:
    if node.type == "Transpose":  # A dense layer on a grid has one that moves nothing.
        axes = graph.constant(node.inputs[1])
        return axes is None or list(axes) != sorted(axes)
    layout = node.attributes.get("data_format")
    return node.type in _REORDERS or (layout is not None and layout.s == b"NCHW")


def describe(graph: FlatGraph, path: Sequence[str], shapes: Shapes) -> dict[Output, Layer]:
    """Follow the image's grid along the path. A shape alone cannot tell rows from heads."""
    places = {path[0]: _Place(*shapes[graph.input][:2])}

    def grid(output: Output) -> tuple[int, int] | None:
        return places[output[0]].grid(shapes.get(output, ())) if output[0] in places else None

    for name in path[1:]:
        node, shape = graph.nodes[name], shapes.get((name, 0), ())
        inherited = [places[source] for source, _ in node.inputs if source in places]
        if _loses_place(graph, node):
            continue
        first = node.inputs[0]
        # A one-dimensional convolution runs as a two-dimensional one, after an ExpandDims.
        makes_grid = node.type in _MAKES_GRID and graph.nodes[first[0]].type != "ExpandDims"
        resizes = node.type.startswith("Resize") or node.type in _RESIZES
        if len(shape) == 3 and (makes_grid or (resizes and grid(first))):
            places[name] = _Place(*shape[:2])
        elif node.type == "ConcatV2" and len(shape) == 2 and (patches := grid(node.inputs[-2])):
            places[name] = _Place(*patches, shape[0] - math.prod(patches))
        elif inherited:
            places[name] = max(inherited)
    return {output: Layer(shape, grid(output)) for output, shape in shapes.items()}


def default_layer(
    graph: FlatGraph, path: Sequence[str], layers: Mapping[str, Layer], at: Mapping[str, Output]
) -> str | None:
    """Choose an early-middle grid that every path from the images to the logits goes through."""
    position = {name: index for index, name in enumerate(path)}
    skipped: set[str] = set()
    depth, products = {}, 0
    for index, name in enumerate(path):
        sources = [position[source] for source, _ in graph.nodes[name].inputs if source in position]
        skipped.update(path[min(sources, default=index) + 1 : index])
        depth[name] = products = products + (graph.nodes[name].type in PRODUCTS)

    def unfitness(layer: str) -> tuple[float, ...]:
        node = at[layer][0]
        return (
            depth[node] == 0,
            layers[layer].grid in (None, (1, 1)),
            node in skipped,
            graph.nodes[node].type in _RESIZES,
            abs(depth[node] - _DEFAULT_DEPTH * products),
            -position[node],  # At one depth, an activation comes after its convolution.
        )

    return min(layers, key=unfitness, default=None)

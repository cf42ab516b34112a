"""Where in the image each value lies, and so which layers are grids or patch tokens.

Shapes alone cannot tell: 56x56x56 may be either layout, and 196 tokens may be shuffled. So each
value's place, as `row + column * 1j` in shares of the side, is carried through the steps for one
image. A place is NaN if there is none, and an axis along which it is constant may have length 1.
"""

from collections.abc import Mapping

import numpy as np

from ..interface import Layer
from .exported import Endpoint, Graph, Shape, Step

_NOWHERE = np.array(np.nan, np.complex64)
_ROUNDING = 1e-4
_DRIFT = 0.1  # how far padding and cropping may move a cell, besides one cell's width


def _centres(rows: int, columns: int) -> np.ndarray:
    down, across = ((np.arange(side) + 0.5) / side for side in (rows, columns))
    return np.asarray(down[:, None] + 1j * across, np.complex64)


def _for_one_image(shape: Shape) -> Shape:
    return tuple(map(abs, shape))


def _compact(places: np.ndarray) -> np.ndarray:
    for axis in range(places.ndim):
        if places.shape[axis] > 1:
            first = places.take([0], axis)
            # The second slice settles most cases, at a fraction of the cost.
            if all(
                ((part == first) | np.isnan(part) & np.isnan(first)).all()
                for part in (places.take([1], axis), places)
            ):
                places = first
    return places


def _spread(places: np.ndarray) -> float:
    known = places[~np.isnan(places)]
    return float(known.std()) if known.size else -1.0


def _moved(step: Step, inputs: list[np.ndarray], shapes: list[Shape], graph: Graph) -> np.ndarray:
    """The places after a step. A value computed from several lies at their mean."""
    places, shape = inputs[0], _for_one_image(step.shape)
    whole = np.broadcast_to(places, shapes[0])
    axis = step.integers("axis")[0] if "axis" in step.options else 0
    match step.op:
        case "images":
            return _centres(*shape[2:])
        case "reshape":
            return places if shape == shapes[0] else whole.reshape(shape)
        case "permute":
            return places.transpose(step.integers("axes"))
        case "slice" | "piece" | "take" if places.shape[axis] == 1:
            return places
        case "slice":
            return places.take(range(*step.integers("span")), axis)
        case "piece":
            start = sum(step.integers("sizes")[: step.integers("index")[0]])
            return places.take(range(start, start + shape[axis]), axis)
        case "take":
            return places.take(graph.constants[step.inputs[1]].ravel(), axis)
        case "concat":
            return np.concatenate(list(map(np.broadcast_to, inputs, shapes, strict=True)), axis)
        case "pad":
            margins = list(zip(step.integers("before"), step.integers("after"), strict=True))
            return np.pad(whole, margins, "edge")
        case "mean" | "sum" | "amax" | "amin":
            means = np.asarray(places.mean(step.integers("axes"), keepdims=True))
            return means if len(shape) == places.ndim else means.squeeze(step.integers("axes"))
        case "linear" | "matmul":
            return np.asarray(places.mean(-1, keepdims=True))
        case "conv" | "max_pool" | "avg_pool":
            places = places.mean(1, keepdims=True)
            for side in (2, 3):
                nearest = (np.arange(shape[side]) + 0.5) * places.shape[side] / shape[side]
                places = places.take(nearest.astype(int), side)
            return np.asarray(places)
    # Value by value. In a shortcut's sum or a gate, one term has kept its places.
    return max(inputs, key=_spread) if len(inputs) > 1 else places


def _is_grid(places: np.ndarray) -> bool:
    """Whether these rows and columns run in order over the whole image."""
    error = places - _centres(*places.shape)
    for axis, along, drift in ((0, places.real, error.real), (1, places.imag, error.imag)):
        side = places.shape[axis]
        if not (
            (np.ptp(along, 1 - axis) < _ROUNDING).all()
            and (np.diff(along, axis=axis) > -_ROUNDING).all()
            and (side == 1 or np.ptp(along) > _ROUNDING)
            and (np.abs(drift) < 1 / side + _DRIFT).all()
        ):
            return False
    return True


def _grid(places: np.ndarray) -> tuple[int, int] | None:
    """The grid of places that are rows and columns, or class tokens and then patches."""
    if places.ndim == 1:
        patches = places[np.argmin(np.isnan(places)) :]
        columns = int((np.abs(patches.real - patches.real[0]) < _ROUNDING).sum())
        if not columns or len(patches) % columns or len(patches) == 1:
            return None
        places = patches.reshape(-1, columns)
    return (places.shape[0], places.shape[1]) if _is_grid(places) else None


def _endpoint(name: str, step: Step, places: np.ndarray) -> Endpoint:
    batch = step.shape.index(-1)
    others = [axis for axis in range(len(step.shape)) if axis != batch]
    found = []
    if len(others) in (2, 3):
        for channels in (others[0], others[-1]):
            spatial = [axis for axis in others if axis != channels]
            merged = places.mean((batch, channels))
            if grid := _grid(np.broadcast_to(merged, [step.shape[axis] for axis in spatial])):
                found.append((grid, [*spatial, channels]))
    grid, order = found[0] if found else (None, others)
    return Endpoint(name, (batch, *order), Layer(tuple(step.shape[axis] for axis in order), grid))


def endpoints_of(graph: Graph, modules: Mapping[str, str]) -> dict[str, Endpoint]:
    """Describe each module whose result the graph computes, with an axis for the images."""
    places: dict[str, np.ndarray] = {}
    shapes = {name: value.shape for name, value in graph.constants.items()}
    endpoints: dict[str, Endpoint] = {}
    for name, step in graph.steps.items():
        inputs = [
            places.get(each, _NOWHERE.reshape([1] * len(shapes[each]))) for each in step.inputs
        ]
        moved = _moved(step, inputs, [shapes[each] for each in step.inputs], graph)
        shapes[name] = _for_one_image(step.shape)
        places[name] = _compact(moved.reshape((1,) * (len(step.shape) - moved.ndim) + moved.shape))
        paths = [path for path, returned in modules.items() if returned == name]
        if paths and -1 in step.shape and step.op != "for_each_image":
            endpoints |= dict.fromkeys(paths, _endpoint(name, step, places[name]))
    return endpoints

"""ATen's ops in terms of the few steps that `ops.py` builds in TensorFlow.

A rule takes every argument of its op, in the schema's order, so an overload with an argument that
the rule has not thought of does not fit it. It returns a step, or computes the result from simpler
ops, which are recorded in turn. An op with no rule goes through PyTorch's own decomposition.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .exported import Option

aten = torch.ops.aten
Rule = Callable[..., Any]
Sizes = Sequence[int]

RULES: dict[str, Rule] = {}  # by an op's name, or by `name.overload`
COMPARISONS = ("gt", "ge", "lt", "le", "eq", "ne")
_UNARY = "relu sigmoid tanh silu mish hardswish hardsigmoid exp log sqrt rsqrt neg abs erf sin cos"
_RESHAPES = "view reshape flatten unflatten squeeze unsqueeze _unsafe_view contiguous clone alias"


class Unhandled(Exception):
    """An argument that a rule cannot honour."""


class Call:
    """The op is this one step."""

    def __init__(self, op: str, *inputs: Tensor | float, **options: Option) -> None:
        self.op, self.inputs, self.options = op, inputs, options


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unhandled(otherwise)


def _pair(sizes: Sizes | int) -> tuple[int, int]:
    return (sizes, sizes) if isinstance(sizes, int) else (sizes[0], sizes[-1])


def _axes(x: Tensor, dims: Sizes | int | None) -> tuple[int, ...]:
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return tuple(dim % x.ndim for dim in listed)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sizes) -> Tensor:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _per_channel(x: Tensor) -> list[int]:
    return [-1] + [1] * (x.ndim - 2)


# Value by value.

RULES |= {name: partial(lambda op, x: Call(op, x), name) for name in _UNARY.split()}
RULES |= {
    name: partial(lambda op, x, y: Call(op, x, y), name)
    for name in ("mul", "div", "maximum", "minimum", *COMPARISONS)
}
RULES |= {
    "add": lambda x, y, alpha: Call("add", x, y) if alpha == 1 else x + y * alpha,
    "sub": lambda x, y, alpha: Call("sub", x, y) if alpha == 1 else x - y * alpha,
    "rsub": lambda x, y, alpha: -x * alpha + y,
    "reciprocal": lambda x: Call("div", 1.0, x),
    "pow": lambda x, y: (
        Call("mul", x, x) if isinstance(y, int | float) and y == 2 else Call("pow", x, y)
    ),
    "where.self": lambda condition, x, y: Call("where", condition, x, y),
    "masked_fill": lambda x, mask, value: Call("where", mask, value, x),
    "gelu": lambda x, approximate: Call("gelu", x, approximate=approximate == "tanh"),
    "leaky_relu": lambda x, slope: Call("leaky_relu", x, alpha=slope),
    "elu": lambda x, alpha, scale, input_scale: (
        torch.where(x > 0, x, alpha * ((x.clamp_max(0) * input_scale).exp() - 1)) * scale
    ),
    "hardtanh": lambda x, low, high: (
        Call("relu6", x) if (low, high) == (0, 6) else x.clamp(low, high)
    ),
    "clamp_min": lambda x, low: Call("maximum", x, low),
    "clamp_max": lambda x, high: Call("minimum", x, high),
    "detach": lambda x: Call("detach", x),
    "copy": lambda x, source, non_blocking: source.expand(x.shape).to(x.dtype),
    "fill": lambda x, value: x.new_ones(x.shape) * value,
    "zero": lambda x: x.new_zeros(x.shape),
}


@_rule("clamp")
def _clamp(x: Tensor, low: Tensor | float | None, high: Tensor | float | None) -> Tensor:
    x = x if low is None else x.clamp_min(low)
    return x if high is None else x.clamp_max(high)


@_rule("softplus")
def _softplus(x: Tensor, beta: float, threshold: float) -> Call | Tensor:
    _require(threshold >= 20, "a threshold under 20")  # above that, it changes no float32
    return Call("softplus", x) if beta == 1 else functional.softplus(x * beta) / beta


# Shapes. The recorder reads a result's shape off the result, so these ignore their sizes.

RULES |= dict.fromkeys([*_RESHAPES.split(), "_to_copy"], lambda x, *_: Call("reshape", x))
RULES |= {
    "expand": lambda x, *_: Call("expand", x),
    "permute": lambda x, dims: Call("permute", x, axes=_axes(x, dims)),
    "select": lambda x, dim, index: x.narrow(dim, index, 1).squeeze(dim),
    "unbind": lambda x, dim: [piece.squeeze(dim) for piece in x.split(1, dim)],
    "index_select": lambda x, dim, index: Call("take", x, index, axis=dim % x.ndim),
}


@_rule("transpose")
def _transpose(x: Tensor, first: int, second: int) -> Tensor:
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return x.permute(axes)


@_rule("slice")
def _slice(x: Tensor, dim: int, start: int | None, stop: int | None, step: int) -> Call:
    span = slice(start, stop, step).indices(x.shape[dim])
    if span == (0, x.shape[dim], 1):
        return Call("reshape", x)
    return Call("slice", x, axis=dim % x.ndim, span=span)


@_rule("split_with_sizes")
def _split(x: Tensor, sizes: Sizes, dim: int) -> list[Call]:
    """Unlike slices, the pieces get their gradient by one concatenation."""
    cut = partial(Call, "piece", x, axis=dim % x.ndim, sizes=tuple(sizes))
    return [cut(index=index) for index in range(len(sizes))]


@_rule("cat")
def _cat(parts: Sequence[Tensor], dim: int) -> Call:
    parts = [part for part in parts if part.numel()]
    return Call("concat", *parts, axis=dim % parts[0].ndim)


@_rule("roll")
def _roll(x: Tensor, shifts: Sizes, dims: Sizes) -> Tensor:
    _require(dims, "no dims")
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % x.shape[dim]
        x = torch.cat(x.split([cut, x.shape[dim] - cut], dim)[::-1], dim) if cut else x.clone()
    return x


@_rule("flip")
def _flip(x: Tensor, dims: Sizes) -> Tensor:
    for dim in dims:
        x = x.index_select(dim, torch.arange(x.shape[dim]).flip(0))
    return x


@_rule("repeat")
def _repeat(x: Tensor, counts: Sizes) -> Tensor:
    sizes = [1] * (len(counts) - x.ndim) + list(x.shape)
    pairs = list(zip(counts, sizes, strict=True))
    spaced = x.reshape([side for size in sizes for side in (1, size)])
    repeated = spaced.expand([side for pair in pairs for side in pair])
    return repeated.clone().reshape([count * size for count, size in pairs])


@_rule("index", "_unsafe_index")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    first, last = min(given), max(given)
    _require(len(given) == last - first + 1, "indices on axes that are not neighbours")
    _require(all(index.dtype != torch.bool for index in given.values()), "a mask")
    flat = sum(
        index % x.shape[dim] * math.prod(x.shape[dim + 1 : last + 1])
        for dim, index in given.items()
    )
    taken = x.flatten(first, last).index_select(first, torch.flatten(flat))
    return taken.unflatten(first, torch.as_tensor(flat).shape)


@_rule("unfold")
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    dim %= x.ndim
    windows = torch.arange(x.shape[dim]).unfold(0, size, step)
    return x.index_select(dim, windows.flatten()).unflatten(dim, windows.shape).movedim(dim + 1, -1)


@_rule("constant_pad_nd")
def _constant_pad(x: Tensor, margins: Sizes, value: float) -> Call | Tensor:
    before, after = (
        (0,) * (x.ndim - len(margins) // 2) + tuple(margins[side::2])[::-1] for side in (0, 1)
    )
    if min(margins) >= 0:
        return Call("pad", x, before=before, after=after, value=value)
    inside = (
        slice(max(-b, 0), size + min(a, 0))
        for b, a, size in zip(before, after, x.shape, strict=True)
    )
    return aten.constant_pad_nd(x[tuple(inside)], [max(margin, 0) for margin in margins], value)


@_rule("pad")
def _pad(x: Tensor, margins: Sizes, mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        return aten.constant_pad_nd(x, margins, value or 0)
    for back in range(1, len(margins) // 2 + 1):
        positions = torch.arange(x.shape[-back], dtype=torch.float32)[None]
        padded = functional.pad(positions, margins[2 * back - 2 : 2 * back], mode)
        x = x.index_select(-back, padded[0].long())
    return x


# Reductions and normalisation.


def _reduce(op: str, x: Tensor, dims: Sizes | None, keep: bool, dtype: object = None) -> Call:
    return Call(op, x, axes=_axes(x, dims))


def _softmax(op: str, x: Tensor, dim: int, dtype: object) -> Call:
    return Call(op, x, axis=dim % x.ndim)


RULES |= {
    "mean.dim": partial(_reduce, "mean"),
    "sum.dim_IntList": partial(_reduce, "sum"),
    "amax": partial(_reduce, "amax"),
    "amin": partial(_reduce, "amin"),
    "max.dim": lambda x, dim, keep: (x.amax(dim, keep), x.argmax(dim, keep)),
    "min.dim": lambda x, dim, keep: (x.amin(dim, keep), x.argmin(dim, keep)),
    "_softmax": partial(_softmax, "softmax"),
    "_log_softmax": partial(_softmax, "log_softmax"),
    "var_mean.correction": lambda x, dims, correction, keep: (
        _variance(x, dims, correction, keep),
        x.mean(_axes(x, dims), keep),
    ),
    "std.correction": lambda x, dims, correction, keep: _root(_variance(x, dims, correction, keep)),
}


def _root(squares: Tensor) -> Tensor:
    """PyTorch gives a norm of zero the gradient zero, where a square root's is infinite."""
    return squares.clamp_min(1e-30).sqrt()


@_rule("var.correction")
def _variance(x: Tensor, dims: Sizes | None, correction: float | None, keep: bool) -> Tensor:
    axes = _axes(x, dims)
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    return (x - x.mean(axes, True)).square().sum(axes, keep) / count


@_rule("linalg_vector_norm")
def _norm(x: Tensor, order: float, dims: Sizes | None, keep: bool, dtype: object) -> Tensor:
    _require(order in (1, 2), f"ord={order}")
    axes = _axes(x, dims)
    return x.abs().sum(axes, keep) if order == 1 else _root(x.square().sum(axes, keep))


@_rule("layer_norm")
def _layer_norm(
    x: Tensor, shape: Sizes, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn: bool
) -> Call | Tensor:
    if weight is None and bias is None:
        return Call("standardise", x, axes=_axes(x, range(-len(shape), 0)), eps=eps)
    return _affine(functional.layer_norm(x, shape, eps=eps), weight, bias, shape)


@_rule("rms_norm")
def _rms_norm(x: Tensor, shape: Sizes, weight: Tensor | None, eps: float | None) -> Tensor:
    squares = x.square().mean(_axes(x, range(-len(shape), 0)), True)
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return _affine(x * (squares + eps).rsqrt(), weight, None, shape)


@_rule("group_norm")
def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn: bool
) -> Tensor:
    grouped = x.unflatten(1, (groups, -1))
    standard = functional.layer_norm(grouped, grouped.shape[2:], eps=eps).flatten(1, 2)
    return _affine(standard, weight, bias, _per_channel(x))


@_rule("batch_norm")
def _batch_norm(x: Tensor, *arguments: Any) -> Call:
    weight, bias, mean, variance, training, _, eps, _ = arguments
    _require(not training, "the batch's own statistics")
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return Call("batch_norm", x, scale.reshape(_per_channel(x)), shift.reshape(_per_channel(x)))


@_rule("instance_norm")
def _instance_norm(x: Tensor, *arguments: Any) -> Tensor:
    weight, bias, mean, variance, own_statistics, _, eps, _ = arguments
    if own_statistics:
        return functional.group_norm(x, x.shape[1], weight, bias, eps)
    return functional.batch_norm(x, mean, variance, weight, bias, eps=eps)


# Products.


@_rule("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Call:
    _require(weight.ndim == 2, "a vector of weights")
    return Call("linear", x, weight, *([] if bias is None else [bias]))


@_rule("matmul", "mm", "bmm")
def _matmul(x: Tensor, y: Tensor) -> Call | Tensor:
    _require(x.ndim > 1, "a vector on the left")
    if y.ndim == 1:
        return (x * y).sum(-1)
    return functional.linear(x, y.t()) if y.ndim == 2 else Call("matmul", x, y)


@_rule("addmm", "baddbmm")
def _add_product(term: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.add(term * beta, x @ y, alpha=alpha) if beta else x @ y * alpha


@_rule("scaled_dot_product_attention")
def _attention(query: Tensor, key: Tensor, value: Tensor, *arguments: Any) -> Tensor:
    mask, dropout, is_causal, scale, shared_heads = arguments
    if shared_heads:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores + (torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask)
    return functional.dropout(scores.softmax(-1), dropout) @ value


# Windows on a grid.


@_rule("conv2d.default")
def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Call:
    stride, padding, dilation, groups = arguments
    _require(x.ndim == 4, "no batch axis")
    layout = {"stride": _pair(stride), "padding": _pair(padding), "dilation": _pair(dilation)}
    return Call("conv", x, weight, *([] if bias is None else [bias]), groups=groups, **layout)


@_rule("conv2d.padding")
def _named_padding(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Tensor:
    stride, padding, dilation, groups = arguments
    if padding == "same":
        rows, columns = (
            gap * (side - 1) for gap, side in zip(_pair(dilation), weight.shape[2:], strict=True)
        )
        x = functional.pad(x, [columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2])
    return functional.conv2d(x, weight, bias, stride, 0, dilation, groups)


@_rule("conv1d")
def _conv1d(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Tensor:
    (stride,), padding, (dilation,), groups = arguments
    padding = padding if isinstance(padding, str) else (0, *padding)
    x, weight = x.unsqueeze(-2), weight.unsqueeze(-2)
    return functional.conv2d(x, weight, bias, (1, stride), padding, (1, dilation), groups).squeeze(
        -2
    )


@_rule("conv_transpose2d")
def _transposed_conv(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Tensor:
    """A plain convolution by the flipped kernel, once zeros lie between the values."""
    *layout, groups, dilation = arguments
    stride, padding, extra = map(_pair, layout)
    for axis in (-2, -1):
        x = torch.stack([x, *[x * 0] * (stride[axis] - 1)], axis).flatten(axis - 1, axis)
        before = _pair(dilation)[axis] * (weight.shape[axis] - 1) - padding[axis]
        after = before + extra[axis] - stride[axis] + 1
        x = functional.pad(x, [0, 0] * (-1 - axis) + [before, after])
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(2, 3)
    return functional.conv2d(x, kernel, bias, 1, 0, dilation, groups)


def _pool(op: str, x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, *more: Tensor) -> Call:
    """`ceil_mode` shows in the result's shape, from which the far side's padding follows."""
    _require(x.ndim == 4, "no batch axis")
    return Call(
        op, x, *more, kernel=_pair(kernel), stride=_pair(stride or kernel), padding=_pair(padding)
    )


@_rule("max_pool2d")
def _max_pool(
    x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Call:
    _require(_pair(dilation) == (1, 1), "dilation")
    return _pool("max_pool", x, kernel, stride, padding)


@_rule("avg_pool2d")
def _avg_pool(
    x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, ceil_mode: bool, *divisor: Any
) -> Call:
    """The step divides by the whole window. A factor for each place gives PyTorch's divisor."""
    pool_ones = partial(
        aten.avg_pool2d, torch.ones(1, *x.shape[-2:]), kernel, stride, padding, ceil_mode
    )
    factors = pool_ones(*divisor) / pool_ones(True, math.prod(_pair(kernel)))
    return _pool(
        "avg_pool", x, kernel, stride, padding, *([factors] if (factors != 1).any() else [])
    )


def _resample(op: Rule, x: Tensor, *arguments: Any) -> Tensor:
    """Each axis is mixed by a matrix, which the op itself reveals on an identity."""
    rows, columns = x.shape[-2:]
    by_rows = op(torch.eye(rows)[None, :, :, None].expand(-1, -1, -1, columns), *arguments)
    by_columns = op(torch.eye(columns)[None, :, None].expand(-1, -1, rows, -1), *arguments)
    x = functional.linear(x, by_columns[0, :, 0].t())
    return functional.linear(x.mT, by_rows[0, :, :, 0].t()).mT


def _whole_windows(x: Tensor, size: Sizes) -> list[int] | None:
    sides = list(zip(x.shape[-2:], _pair(size), strict=True))
    return None if any(old % new for old, new in sides) else [old // new for old, new in sides]


@_rule("adaptive_avg_pool2d")
def _adaptive_avg_pool(x: Tensor, size: Sizes) -> Tensor:
    if _pair(size) == (1, 1):
        return x.mean((-2, -1), True)
    if kernel := _whole_windows(x, size):
        return functional.avg_pool2d(x, kernel)
    return _resample(aten.adaptive_avg_pool2d, x, size)


@_rule("adaptive_max_pool2d")
def _adaptive_max_pool(x: Tensor, size: Sizes) -> tuple[Tensor, Tensor]:
    _require(kernel := _whole_windows(x, size), "a size that does not divide the input's")
    return functional.max_pool2d(x, kernel), aten.max_pool2d_with_indices(x, kernel)[1]


RULES |= {
    f"{name}.vec": partial(_resample, getattr(aten, name).vec)
    for name in (
        "upsample_nearest2d",
        "_upsample_nearest_exact2d",
        "upsample_bilinear2d",
        "_upsample_bilinear2d_aa",
        "upsample_bicubic2d",
        "_upsample_bicubic2d_aa",
    )
}

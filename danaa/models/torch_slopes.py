"""`Slopes` by PyTorch's own gradient. This imports PyTorch, and never TensorFlow."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from enum import Enum, auto
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from .slopes import Look

Step = Callable[[Tensor], Tensor]
_ROUNDINGS = {"round", "floor", "ceil", "trunc", "fix", "floor_divide", "__floordiv__"}
_SQUASHES = {"softmax", "log_softmax", "sigmoid"}
_TAKE_IMAGES = {"conv2d", "flatten", "reshape", "view", "sub", "mul", "div"}
_RESHAPES = {"reshape", "view", "flatten", "squeeze", "float", "to", "contiguous", "log"}


class Way(Enum):
    """The first of these that gives a gradient is kept."""

    FREED = auto()  # `no_grad` and `detach` are ignored, as they hide a part of the true gradient.
    PLAIN = auto()  # They may also make a stand-in for a gradient that is truly zero.
    BRIDGED = auto()


class _Unmasking(TorchFunctionMode):  # type: ignore[misc]
    """Passes gradients through rounding, and remembers what went into the last softmax."""

    def __init__(self, inputs: Tensor, way: Way) -> None:
        super().__init__()
        self._inputs, self._way = inputs, way
        self._squashed: tuple[Tensor, Tensor] | None = None  # a softmax's result, and its logits
        self.is_bridged = False

    def _rejoined(self, value: Tensor) -> Tensor:
        """Images that lost their gradient in a cast or in NumPy get the identity's."""
        inputs = self._inputs
        if value.requires_grad or value.shape != inputs.shape or not value.is_floating_point():
            return value
        self.is_bridged = True
        return value + (inputs - inputs.detach()).to(value.device)

    def logits(self, scores: Tensor) -> Tensor:
        if self._squashed and self._squashed[0] is scores:
            return self._squashed[1].reshape(scores.shape)
        sums = scores.detach().sum(1)
        if scores.min() >= 0 and torch.allclose(sums, torch.ones_like(sums), atol=1e-3):
            return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        return scores

    def __torch_function__(
        self, function: Any, types: object, given: tuple[Any, ...] = (), named: Any = None
    ) -> Any:
        name, named = getattr(function, "__name__", ""), named or {}
        first = given[0] if given and isinstance(given[0], Tensor) else None
        if self._way is Way.FREED and name == "detach":
            return first
        if self._way is Way.BRIDGED:
            if name == "numpy" and first is not None:
                given = first.detach(), *given[1:]
            elif name in _TAKE_IMAGES:
                given = tree_map_only(Tensor, self._rejoined, given)
        rounds = name.removesuffix("_") in _ROUNDINGS or name in _ROUNDINGS
        if first is not None and first.requires_grad and (rounds or named.get("rounding_mode")):
            self.is_bridged = True
            smooth = first / given[1] if "div" in name else first
            result = function(first.detach().clone(), *given[1:], **named).detach()
            result = result + (smooth - smooth.detach())
            return first.copy_(result) if name[-1] == "_" and name[0] != "_" else result
        with torch.enable_grad() if self._way is Way.FREED and first is not None else nullcontext():
            result = function(*given, **named)
        if name in _SQUASHES and first is not None and first.numel() == result.numel():
            self._squashed = result, first
        elif name in _RESHAPES and self._squashed and self._squashed[0] is first:
            self._squashed = result, self._squashed[1]
        return result


class TorchSlopes:
    def __init__(self, prepare: Step, scores: Step) -> None:
        """`prepare` turns grey levels into what `scores` takes."""
        self._prepare, self._scores = prepare, scores
        self._way: Way | None = None

    def _look(self, pixels: np.ndarray, weights: np.ndarray, way: Way) -> Look:
        images = torch.tensor(pixels).float().requires_grad_()
        with torch.enable_grad():
            inputs = self._prepare(images)
            with _Unmasking(inputs, way) as watcher:
                scores = self._scores(inputs)
            logits, gradient = watcher.logits(scores), None
            if logits.requires_grad:
                seeds = torch.tensor(weights).to(logits)
                (gradient,) = torch.autograd.grad(logits, images, seeds, allow_unused=True)
        found = np.zeros(pixels.shape, np.float32) if gradient is None else gradient.numpy()
        return Look(logits.detach().float().cpu().numpy(), found, watcher.is_bridged)

    def __call__(self, pixels: np.ndarray, weights: np.ndarray) -> Look:
        for way in () if self._way else (Way.FREED, Way.PLAIN):
            with suppress(RuntimeError):  # Code that hands its images to NumPy fails in these.
                if (look := self._look(pixels, weights, way)).gradient.any():
                    self._way = way
                    return look
        self._way = self._way or Way.BRIDGED
        return self._look(pixels, weights, self._way)

"""A PyTorch module as `Exported`. This half imports PyTorch, and never TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..interface import NetworkError
from .default_layer import default_layer
from .exported import Exported, Graph, Probe
from .lowering import Call, aten
from .places import endpoints_of
from .recording import UNHANDLED, Recorder
from .simplify import BATCH_SIZES, for_any_batch, pruned, with_batch_norm_folded, without_softmax

_PROBE_IMAGES = 2
# These steps need to know their second input before they see any image.
_FIXED_INPUTS = {"conv": "a convolution by a kernel", "take": "indexing by a tensor"}


@dataclass(frozen=True)
class Classifier:
    """A module, with the way from NHWC images in [-1, 1] to its input."""

    module: torch.nn.Module
    input_shape: tuple[int, int, int]
    scale: Tensor
    offset: Tensor

    @classmethod
    def of(
        cls,
        module: torch.nn.Module,
        input_shape: tuple[int, int, int],
        input_range: tuple[float, float] = (0.0, 1.0),
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
    ) -> Classifier:
        """The module takes `(x - mean) / std` as NCHW, with `input_range` as black and white.

        `input_shape` is height, width and channels. The module is put in eval mode, in float32.
        """
        (black, white), channels = input_range, input_shape[2]
        deviations = _per_channel(std, channels, "std")
        scale = (white - black) / 2 / deviations
        offset = ((white + black) / 2 - _per_channel(mean, channels, "mean")) / deviations
        return cls(module.float().eval(), input_shape, scale, offset)

    def images(self, count: int, seed: int) -> Tensor:
        values = np.random.default_rng(seed).uniform(-1, 1, (count, *self.input_shape))
        return torch.tensor(values, dtype=torch.float32)

    def normalised(self, images: Tensor) -> Tensor:
        return (images * self.scale + self.offset).permute(0, 3, 1, 2).contiguous()

    def scores(self, inputs: Tensor) -> Tensor:
        output = self.module(inputs)
        if isinstance(output, Mapping):
            output = output.get("logits", *(output.values() if len(output) == 1 else ()))
        output = getattr(output, "logits", output)
        if isinstance(output, tuple | list) and output:
            output = output[0]
        if not isinstance(output, Tensor):
            raise NetworkError("the model must return logits: alone, first, or named `logits`")
        if output.shape[:1] != inputs.shape[:1] or sum(side > 1 for side in output.shape[1:]) != 1:
            raise NetworkError(
                f"the model returns shape {tuple(output.shape)} for {len(inputs)} images, "
                "not a score for each of two or more classes; for one logit z, return "
                "torch.cat([0 * z, z], 1)"
            )
        return output.reshape(len(inputs), -1)


class _LastSoftmax(TorchDispatchMode):  # type: ignore[misc]
    logits: Tensor

    def __torch_dispatch__(self, op: Any, types: object, given: Any = (), named: Any = None) -> Any:
        if op in (aten._softmax.default, aten._log_softmax.default):
            self.logits = given[0]
        return op(*given, **(named or {}))


def _probe(classifier: Classifier, before_softmax: bool) -> Probe:
    images = classifier.images(_PROBE_IMAGES, seed=0).requires_grad_()
    with torch.enable_grad():
        with _LastSoftmax() as softmax:
            scores = classifier.scores(classifier.normalised(images))
        logits = softmax.logits.reshape(scores.shape) if before_softmax else scores
        labels = logits.argmin(1)  # a likely class would leave a gradient that is all rounding
        loss = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, images)
    if not gradient.isfinite().all() or not gradient.any():
        raise NetworkError("the model's gradient by the images is zero or not finite")
    return Probe(*(value.detach().numpy() for value in (images, labels, logits, gradient)))


def _record(classifier: Classifier, batch_size: int) -> tuple[Graph, dict[str, str]]:
    """Return the graph, and the step that each module returned if it was called just once."""
    inputs = classifier.normalised(classifier.images(batch_size, seed=batch_size))
    recorder = Recorder(inputs, Call("images", classifier.scale, classifier.offset))
    with recorder.watching(classifier.module):
        scores = classifier.scores(inputs)
    if not recorder.depends(scores):
        raise NetworkError("the model's output does not depend on the images")
    output = recorder.name(scores)
    graph = pruned(Graph(recorder.steps, recorder.constants), output)
    _refuse_unhandled(graph)
    once = {path: calls[0] for path, calls in recorder.modules.items() if len(calls) == 1}
    return graph, {path: step for path, step in once.items() if step}


def _refuse_unhandled(graph: Graph) -> None:
    found = []
    for step in graph.steps.values():
        if step.op == UNHANDLED:
            found.append(str(step.options["what"]))
        elif step.op in _FIXED_INPUTS and step.inputs[1] in graph.steps:
            found.append(f"{_FIXED_INPUTS[step.op]} that depends on the images")
    if found:
        raise NetworkError(f"not handled: {'; '.join(dict.fromkeys(found))}")


def _per_channel(values: float | Sequence[float], channels: int, name: str) -> Tensor:
    tensor = torch.as_tensor(values, dtype=torch.float32).flatten()
    if len(tensor) not in (1, channels):
        raise NetworkError(f"{name} has {len(tensor)} values for {channels} channels")
    return tensor.expand(channels)


def export(classifier: Classifier) -> Exported:
    """The module is left on the CPU. What cannot be exported faithfully is a `NetworkError`."""
    classifier.module.cpu()
    try:
        # Tables that a module caches at its first call must not be made in inference mode.
        with torch.no_grad():
            classifier.scores(classifier.normalised(classifier.images(BATCH_SIZES[0], seed=1)))
        (few, modules), (more, _) = (_record(classifier, size) for size in BATCH_SIZES)
        graph = for_any_batch(few, more)
        shorter = without_softmax(graph)
        probe = _probe(classifier, before_softmax=shorter is not None)
    except NetworkError:
        raise
    except Exception as error:  # the module is the user's code, and may raise anything
        size = "x".join(map(str, classifier.input_shape))
        raise NetworkError(f"the model fails on {size} images: {error!r}") from error
    graph = with_batch_norm_folded(shorter or graph)
    endpoints = endpoints_of(graph, modules)
    return Exported(graph, endpoints, default_layer(graph, endpoints), probe)

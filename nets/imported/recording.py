"""Running a module once, and writing down every op that depends on the images.

All else is computed there and then, so position tables and standardised weights become constants.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from ..interface import NetworkError
from .exported import Step
from .lowering import COMPARISONS, RULES, Call, Unhandled, aten

UNHANDLED = "unhandled"  # a step that is refused only if the logits need it

_READ_ONLY_A_SHAPE = {
    *(f"{filling}_like" for filling in ("empty", "zeros", "ones", "full", "rand", "randn")),
    *(f"new_{filling}" for filling in ("empty", "zeros", "ones", "full")),
}
_decompositions = cache(torch.export.default_decompositions)


class _Write(NamedTuple):
    """One change in place to a block of memory. Each is a new object."""

    op: str


class _Slice(NamedTuple):
    whole: Tensor
    axis: int
    start: int


def _tensors(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _every_argument(op: Any, given: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    rest = op._schema.arguments[len(given) :]
    return [*given, *(named.get(argument.name, argument.default_value) for argument in rest)]


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, images: Tensor, first_step: Call) -> None:
        super().__init__()
        self.steps: dict[str, Step] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.modules: dict[str, list[str | None]] = {}  # each call's result, by module path
        self._names = WeakIdKeyDictionary()  # from a tensor to its step, and the write that it saw
        self._writes = WeakIdKeyDictionary()  # from memory to its last write
        self._slices = WeakIdKeyDictionary()
        self._written_as = ""  # the model's own op, while its parts are recorded
        self._add(first_step, images)

    @contextmanager
    def watching(self, module: torch.nn.Module) -> Iterator[None]:
        # In inference mode, ops such as `linear` arrive whole.
        with ExitStack() as hooks, torch.inference_mode(), _Escapes(self.depends), self:
            for path, part in module.named_modules():
                if path and not isinstance(part, torch.jit.ScriptModule):  # those take no hooks
                    hooks.enter_context(part.register_forward_hook(partial(self._returned, path)))
            yield

    def _returned(self, path: str, module: object, inputs: object, output: object) -> None:
        first = next(iter(_tensors(output)), None)
        name = self.name(first) if first is not None and self.depends(first) else None
        self.modules.setdefault(path, []).append(name)

    def depends(self, tensor: Tensor) -> bool:
        """Whether its values depend on the images."""
        return tensor in self._names or self._last_write(tensor) is not None

    def _last_write(self, tensor: Tensor) -> Any:
        return self._writes.get(tensor.untyped_storage())

    def name(self, value: Tensor | float) -> str:
        """Return the step or constant that holds this value now."""
        if isinstance(value, Tensor) and self.depends(value):
            name, seen = self._names.get(value, ("", None))
            if (write := self._last_write(value)) is not seen:
                what = f"{write.op} on memory that another tensor shares"
                return self._add(Call(UNHANDLED, what=what), value)
            return str(name)
        # A parameter stays as it is, but any other tensor may yet be changed in place.
        array = torch.as_tensor(value).detach().numpy()
        kind = np.int32 if array.dtype.kind == "i" and isinstance(value, Tensor) else np.float32
        name = f"c{len(self.constants)}"
        self.constants[name] = array.astype(kind, copy=not isinstance(value, torch.nn.Parameter))
        return name

    def _add(self, call: Call, result: Tensor) -> str:
        inputs = tuple(map(self.name, call.inputs))
        name = f"s{len(self.steps)}"
        if result.dtype != torch.float32 and call.op not in (UNHANDLED, *COMPARISONS):
            call = Call(UNHANDLED, what=f"{self._written_as} giving {result.dtype}")
        self.steps[name] = Step(call.op, inputs, tuple(result.shape), call.options)
        self._names[result] = name, self._last_write(result)
        return name

    def __torch_dispatch__(
        self, op: Any, types: object, given: tuple[Any, ...] = (), named: Any = None
    ) -> Any:
        outer, named = self._written_as, named or {}
        self._written_as = outer or f"aten.{op.overloadpacket.__name__}"
        try:
            result = self._run(op, given, named)
        finally:
            self._written_as = outer
        if op is aten.slice.Tensor:
            whole, axis, start, stop, step = _every_argument(op, given, named)
            if step == 1:
                start = slice(start, stop).indices(whole.shape[axis])[0]
                self._slices[result] = _Slice(whole, axis, start)
        return result

    def _run(self, op: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        name, run = op.overloadpacket.__name__, partial(op, *given, **named)
        if name in _READ_ONLY_A_SHAPE or not any(map(self.depends, _tensors(given, named))):
            return self._without_chance(op, run)
        if op._schema.is_mutable:
            return self._in_place(op, given, named)
        try:
            lowered = self._lower(op, given, named)
        except Unhandled as argument:
            lowered = Call(UNHANDLED, *_tensors(given), what=f"{self._written_as} with {argument}")
        if lowered is NotImplemented:
            lowered = Call(UNHANDLED, *_tensors(given), what=self._written_as)
        calls = [call for call in tree_leaves(lowered) if isinstance(call, Call)]
        if not calls:
            return lowered
        result = self._without_chance(op, run)
        if not (results := _tensors(result)):
            raise _branching(self._written_as)
        for index, tensor in enumerate(results):
            if not any(tensor is argument for argument in given):
                self._add(calls[min(index, len(calls) - 1)], tensor)
        return result

    def _lower(self, op: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        rule = RULES.get(op.__name__) or RULES.get(op.overloadpacket.__name__)
        with self:
            if rule is None:
                parts = op.decompose(*given, **named)
                if parts is NotImplemented and op in _decompositions():
                    return _decompositions()[op](*given, **named)
                return parts
            arguments = _every_argument(op, given, named)
            try:
                inspect.signature(rule).bind(*arguments)
            except TypeError:
                raise Unhandled(op._schema.arguments[-1].name) from None
            return rule(*arguments)

    def _without_chance(self, op: Any, run: Callable[[], Any]) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return run()
        before, result = torch.get_rng_state(), run()
        if not torch.equal(before, torch.get_rng_state()):
            raise NetworkError(f"{self._written_as} draws random numbers, even in eval mode")
        return result

    def _in_place(self, op: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Tensor:
        """Record the op's pure twin. Other views go stale, unless the target is their slice."""
        name = op.overloadpacket.__name__
        twin = getattr(getattr(aten, name[:-1], None), op._overloadname, None)
        if not name.endswith("_") or twin is None or torch.Tag.inplace_view in op.tags:
            raise NetworkError(f"not handled: aten.{op.__name__}, which writes in place")
        target = given[0]
        with self:
            changes = [(target, twin(*given, **named))]
            while (part := self._slices.get(changes[-1][0])) is not None:
                value, (whole, axis, start) = changes[-1][1], part
                stop = start + value.shape[axis]
                before, _, after = whole.tensor_split([start, stop], axis)
                changes.append((whole, torch.cat([before, value, after], axis)))
        names = [self.name(value) for _, value in changes]
        target.copy_(changes[0][1].clone())
        write = self._writes[target.untyped_storage()] = _Write(self._written_as)
        for (tensor, _), step in zip(changes, names, strict=True):
            self._names[tensor] = step, write
        return target


def _branching(op: str) -> NetworkError:
    return NetworkError(f"not handled: {op}, which hands the images' values to Python")


class _Escapes(TorchFunctionMode):  # type: ignore[misc]
    """These read a tensor's memory without any ATen op, so the recorder would not see them."""

    def __init__(self, depends: Callable[[Tensor], bool]) -> None:
        super().__init__()
        self._depends = depends

    def __torch_function__(
        self, function: Any, types: object, given: tuple[Any, ...] = (), named: Any = None
    ) -> Any:
        if function in (Tensor.numpy, Tensor.tolist, Tensor.__array__) and self._depends(given[0]):
            raise _branching(f"Tensor.{function.__name__}")
        return function(*given, **(named or {}))

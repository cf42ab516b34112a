"""The traced programs of attacks, with what they cost and how far they have got."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..attacks import loop
from ..attacks.attack import Attack
from ..attacks.cost import UncountableError, cost_of
from ..attacks.graphs import Program, Tensors
from ..attacks.lazy import Tensor, tf
from ..attacks.source import pass_counter
from ..messages import log
from ..records.manifest import Cost
from .sources import Sources


class Programs:
    """Attacks with one `weights_key`. Several of them weigh the layer only once."""

    def __init__(self, attacks: Sequence[Attack], sources: Sources) -> None:
        xla = sources.device.is_gpu
        # Under XLA a variable changes only when the whole program ends.
        counter = None if xla else tf.Variable(0, dtype=tf.int64, trainable=False)

        def program(function: Callable[..., Tensors], attack: Attack) -> Program:
            at_layers = sources.at_layers(attack)

            def counted(*inputs: Tensor) -> Tensors:
                before = pass_counter.set(counter)
                try:
                    return function(attack, at_layers, *inputs)
                finally:
                    pass_counter.reset(before)

            return Program(counted, xla)

        self.attacks, self._counter = attacks, counter
        self._steps = [program(loop.perturb, attack) for attack in attacks]
        self._weigh = program(loop.weigh, attacks[0]) if len(attacks) > 1 else None
        self._passes = 0.0  # of all the programs, for one image

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        """Each attack's images and stalled marks, in turn."""
        weights = self._weigh(*arguments) if self._weigh else []
        return [output for steps in self._steps for output in steps(*arguments, *weights)]

    def costs(self, *arguments: np.ndarray) -> Iterator[Cost | None]:
        """What each attack would cost alone. This traces the programs, and runs nothing."""
        shared = [self._weigh.traced(*arguments)] if self._weigh else []
        outputs = [tensor for traced in shared for tensor in traced.outputs]
        weights = [np.zeros(tensor.shape, tensor.dtype.as_numpy_dtype) for tensor in outputs]
        passes = []
        for attack, steps in zip(self.attacks, self._steps, strict=True):
            try:
                cost = cost_of([*shared, steps.traced(*arguments, *weights)])
                passes.append(cost.passes)
                yield Cost(round(cost.passes, 2), float(f"{cost.gflop:.6g}"))
            except UncountableError as error:
                log.info("The cost of %s cannot be counted: %s", attack.name, error)
                yield None
        if len(passes) == len(self.attacks):
            self._passes = sum(passes) - (len(passes) - 1) * cost_of(shared).passes

    def slots_done(self) -> float:
        """The passes begun so far, in whole images. It stays 0 if their number is not known."""
        is_known = self._counter is not None and self._passes
        return int(self._counter) / self._passes if is_known else 0  # type: ignore[arg-type]

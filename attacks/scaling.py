"""Scaling an attack to a budget of arithmetic, counted in whole passes through its sources."""

import math
from collections.abc import Sequence
from functools import partial

from .attack import Attack
from .cost import UncountableError, cost_of, whole_pass
from .graphs import Program
from .lazy import np
from .loop import perturb
from .options import SettingError
from .source import Source

_NEAR_ENOUGH, _ROUNDING = 0.97, 1e-6


class Scale:
    """Counts what attacks cost on these sources. It traces them, and runs nothing."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._unit = sources, sum(whole_pass(each).gflop for each in sources)

    def _passes(self, attack: Attack, counts: dict[str, int]) -> float:
        changed = attack.with_options({**attack.given, **counts})
        shapes = [1, *(attack.input_shape or ())], [1, len(self._sources)], [1, 2]
        inputs = map(np.zeros, shapes, (np.uint8, np.int32, np.int32), strict=True)
        traced = Program(partial(perturb, changed, self._sources)).traced(*inputs)
        if not (gflop := cost_of([traced]).gflop):
            raise UncountableError("it has no convolution or matrix product")
        return gflop / self._unit

    def steps(self, attack: Attack, passes: float, counts: dict[str, int]) -> int:
        """The most steps that fit, which may be none."""
        usual, round_ = attack.schedule.num_iter, attack.method.phases
        now = self._passes(attack, counts)
        if _NEAR_ENOUGH * passes <= now <= passes + _ROUNDING:
            return usual
        more = self._passes(attack, {**counts, "num_iter": usual + round_}) - now
        fitting = usual + round_ * math.floor((passes - now) / more + _ROUNDING)
        return min(fitting, int(attack.declared["num_iter"].high))

    def counts(self, attack: Attack, passes: float) -> dict[str, int]:
        """Scale its samples, copies and path in proportion, and fill what is left with steps.

        Options that were given stay as they are.
        """
        factor, counts = passes / self._passes(attack, {}), {}
        if _NEAR_ENOUGH <= 1 / factor <= 1 + _ROUNDING:
            return {}
        own = [key for key in attack.method.effort if key not in attack.given]
        # The modifiers' counts multiply each other.
        others = {key for each in attack.modifiers.values() for key in each.effort}
        others -= attack.given.keys()
        for key in (*own, *others):
            wanted = attack.options[key] * (factor if key in own else factor ** (1 / len(others)))
            counts[key] = int(min(max(round(wanted), 1), attack.declared[key].high))
        if (steps := self.steps(attack, passes, counts)) < 1:
            raise SettingError(f"{attack.name} cannot take one step for {passes:g} passes")
        return {**counts, "num_iter": steps}

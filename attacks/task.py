"""What an attack's file is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .draws import Draws
from .graphs import Tensors
from .layers import pick_layers
from .lazy import Tensor
from .options import OptionValues, Part
from .source import Model, Source
from .steps import State
from .threat import Threat
from .transforms import Pass, Transform
from .views import Move, Rearrangement, View

# From the adversarial images and the step's view to one value per image, to be maximised.
Objective = Callable[[Tensor, View], Tensor]


@dataclass(frozen=True)
class Task:
    """One batch on one source."""

    source: Source
    clean: Tensor  # in [-1, 1]
    labels: Tensor  # indices into the source's logits: the true classes, or the targets
    draws: Draws
    threat: Threat
    settings: OptionValues  # the attack's options, by name
    transforms: tuple[Transform, ...]
    reach: float  # the budget for one value, in [-1, 1] units
    pool: Tensor | None  # other images, for a transform that needs them
    weights: Tensors = ()  # each layer's, if another run has worked them out

    def noise(self, deviation: float, purpose: str, index: Tensor | int = 0) -> Tensor:
        return deviation * self.draws.at(purpose, index).normal(self.clean.shape[1:])

    def true_class(self, scores: Tensor) -> Tensor:
        """The score to lower: the label's, or minus the target's."""
        return self.threat.goal.score(scores, self.labels)

    def _pass(
        self, stream: str, index: Tensor | int, copy: Tensor | int, own: Draws, shared: Draws
    ) -> Pass:
        streams = shared.branch(stream, index), self.draws.branch(stream)
        shape = tuple(self.clean.shape[1:])
        return Pass(own.at(stream, index), copy, *streams, shape, self.reach, self.pool)

    def _view(self, draws: Draws, moves: Sequence[tuple[Transform, Move]]) -> View:
        aligning = (
            move.on_weights if isinstance(move, Rearrangement) else move
            for by, move in moves
            if by.moves_weights
        )
        layers = tuple(self.source.model.layers[name] for name in self.source.layers)
        return View(draws, tuple(move for _, move in moves), tuple(aligning), layers)

    def path_view(self, index: Tensor | int) -> View:
        moves = [
            (each, each.draw(self._pass(each.path_stream, index, 0, self.draws, self.draws)))
            for each in self.transforms
            if each.path_stream
        ]
        return self._view(self.draws.branch("path view", index), moves)

    def step_view(
        self, index: Tensor | int, copy: Tensor | None = None, sample: Tensor | None = None
    ) -> View:
        """`copy` counts through every combination of the transforms' views, the last fastest."""
        shared = self.draws if sample is None else self.draws.branch("sample", sample)
        draws, rest = (shared, 0) if copy is None else (shared.branch("copy", copy), copy)
        moves: list[tuple[Transform, Move]] = []
        for each in reversed(self.transforms):
            own, rest = rest % each.views, rest // each.views
            moves.insert(
                0, (each, each.draw(self._pass(each.step_stream, index, own, draws, shared)))
            )
        return self._view(draws.branch("step view", index), moves)

    def clean_features(self) -> Callable[[View], Tensor]:
        """The clean images' layer under a step's view, computed only once if there is none."""
        plain = self.source.features(self.clean)
        return lambda view: plain if view.is_plain else self.source.features(view(self.clean))


class Method(Part, ABC):
    """An objective, with its own options."""

    layers = 1  # how many it attacks
    views = 1  # passes that a step averages over, one after another
    phases = 1  # kinds of step that it takes in turn, each traced on its own
    uses_labels = True
    can_be_targeted = True
    shares_weights = False  # between runs that differ only in their steps

    @abstractmethod
    def objective(self, task: Task) -> Objective:
        """Do the work that all steps share, and return what each step maximises."""

    def default_layers(self, model: Model) -> Sequence[str]:
        """The layers to attack if the user names none."""
        return pick_layers(model, self.layers)

    def start(self, task: Task) -> Tensor:
        return task.clean

    def objective_state(self, task: Task) -> State:
        """What the objective finds in `view.state` at the first step."""
        return ()

    def next_objective_state(self, task: Task, images: Tensor, state: State) -> State:
        """The same for the step after the one that gave these images."""
        return state

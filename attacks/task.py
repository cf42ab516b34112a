"""What an attack's file is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from .draws import Draws
from .graphs import Tensors
from .layers import pick_layers
from .lazy import Tensor
from .options import OptionValues, Part
from .source import Model, Source
from .steps import State
from .threat import Untargeted
from .transforms import Transform
from .views import Move, View

# From the adversarial images and the step's view to one value per image, to be maximised.
Objective = Callable[[Tensor, View], Tensor]


@dataclass(frozen=True)
class Task:
    """One batch on one source."""

    source: Source
    clean: Tensor  # in [-1, 1]
    labels: Tensor  # indices into the source's logits
    draws: Draws
    goal: Untargeted
    settings: OptionValues  # the attack's options, by name
    transforms: tuple[Transform, ...]
    weights: Tensors = ()  # each layer's, if another run has worked them out

    def noise(self, deviation: float, purpose: str, index: Tensor | int = 0) -> Tensor:
        return deviation * self.draws.at(purpose, index).normal(self.clean.shape[1:])

    def true_class(self, scores: Tensor) -> Tensor:
        return self.goal.score(scores, self.labels)

    def path_view(self, index: Tensor | int) -> View:
        streams = [(each, each.path_stream) for each in self.transforms if each.path_stream]
        moves = tuple(each.draw(self.draws.at(stream, index), 0) for each, stream in streams)
        return View(self.draws.branch("path view", index), moves)

    def step_view(self, index: Tensor | int, copy: Tensor | int = 0) -> View:
        """`copy` counts through every combination of the transforms' views, the last fastest."""
        moves: list[Move] = []
        for each in reversed(self.transforms):
            moves.insert(0, each.draw(self.draws.at(each.step_stream, index), copy % each.views))
            copy //= each.views
        aligning = (
            move for move, by in zip(moves, self.transforms, strict=True) if by.moves_weights
        )
        layers = tuple(self.source.model.layers[name] for name in self.source.layers)
        return View(self.draws.branch("step view", index), tuple(moves), tuple(aligning), layers)

    def clean_features(self) -> Callable[[View], Tensor]:
        """The clean images' layer under a step's view, computed only once if there is none."""
        plain = self.source.features(self.clean)
        return lambda view: plain if view.is_plain else self.source.features(view(self.clean))


class Method(Part, ABC):
    """An objective, with its own options."""

    defaults: ClassVar[Mapping[str, float]] = {}  # for options that other parts declare
    layers = 1  # how many it attacks
    views = 1  # passes that a step averages over, one after another
    uses_labels = True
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

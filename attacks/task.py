"""What an attack's file is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar

from .draws import Draws
from .layers import pick_layers
from .lazy import Tensor
from .options import Part
from .source import Model, Source
from .threat import Untargeted
from .transforms import Transform
from .views import View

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
    settings: SimpleNamespace  # the attack's options, by name
    transforms: tuple[Transform, ...]
    weights: Tensor | None = None  # the layer's, if another run has worked them out

    def noise(self, deviation: float, purpose: str, index: Tensor | int = 0) -> Tensor:
        return deviation * self.draws.at(purpose, index).normal(self.clean.shape[1:])

    def true_class(self, scores: Tensor) -> Tensor:
        return self.goal.score(scores, self.labels)

    def path_view(self, index: Tensor | int) -> View:
        streams = [(each, each.path_stream) for each in self.transforms if each.path_stream]
        return View(tuple(each.draw(self.draws.at(stream, index)) for each, stream in streams))

    def step_view(self, index: Tensor | int) -> View:
        moves = {t: t.draw(self.draws.at(t.step_stream, index)) for t in self.transforms}
        aligning = tuple(move for each, move in moves.items() if each.moves_weights)
        layers = tuple(self.source.model.layers[name] for name in self.source.layers)
        return View(tuple(moves.values()), aligning, layers)

    def clean_features(self) -> Callable[[View], Tensor]:
        """The clean images' layer under a step's view, computed only once if there is none."""
        plain = self.source.features(self.clean)
        return lambda view: plain if view.is_plain else self.source.features(view(self.clean))


class Method(Part, ABC):
    """An objective, with its own options."""

    defaults: ClassVar[Mapping[str, float]] = {}  # for options that other parts declare
    layers = 1  # how many it attacks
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

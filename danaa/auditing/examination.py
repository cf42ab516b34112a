"""One pipeline through every attack at every budget, to its finding."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .. import __version__
from ..defaults import folder_name
from ..evaluation.rates import by_class, share
from ..inputs.images import pixel_digest
from ..inputs.sampling import spread
from ..messages import log, progress, some
from ..parallel import chunks
from ..records.audit import Attempt, Break, Finding
from ..records.caveats import of_accuracy, of_labels
from ..records.results import Caveat, CurvePoint
from ..storage import digest_of
from . import checks, white_box
from .ledger import Ledger
from .pipeline import Batch, Pipeline
from .search import Stepper, stepper_for
from .specimens import Specimens
from .transfer import Transfer
from .white_box import Outcome

_SAMPLE, _CHECKED, _TRIED_BY_TRANSFER = 8, 24, 4
_TIE = 1e-3  # Margins that differ by this share are equal.


@dataclass(frozen=True)
class Plan:
    """What all the pipelines of an audit share."""

    specimens: Specimens
    norm: str
    epsilons: Sequence[float]  # ascending
    seed: int
    transfer: Transfer
    transfer_all: bool
    folder: Path
    at_once: int  # images that are searched together

    def stepper(self, epsilon: float) -> Stepper:
        return stepper_for(self.norm, epsilon, (*self.specimens.size, self.specimens.channels))


def _identity(pipeline: Pipeline, sample: Batch, plan: Plan) -> str:
    """Code can read anything, so only its logits and gradient show that it is the same."""
    if not pipeline.slopes:
        return uuid.uuid4().hex
    look, target = pipeline.glance(sample), pipeline.predictor.target
    found = target.weights, pipeline.defense.record, *map(pixel_digest, look[:2])
    return digest_of(__version__, *found, plan.norm, plan.seed)


class Examination:
    def __init__(self, pipeline: Pipeline, plan: Plan) -> None:
        self._plan, self._specimens = plan, plan.specimens
        self._sample = plan.specimens.batch(spread(plan.specimens.names, _SAMPLE))
        self._pipeline = pipeline = pipeline.with_enough_draws(self._sample)
        name = "-".join(filter(None, ["broken", folder_name([pipeline.defense.name])]))
        self._ledger = Ledger(
            plan.folder / name, _identity(pipeline, plan.specimens.probes(), plan)
        )
        self._clean: dict[str, int] = {}
        self._broken: dict[str, Break] = {}
        self._outcomes: dict[float, dict[str, Outcome]] = {each: {} for each in plan.epsilons}
        self._transfers: list[Attempt] = []
        self._caveats: list[Caveat] = []

    def _standing(self, names: Sequence[str], epsilon: float) -> list[str]:
        labels, broken = self._specimens.labels.values, self._broken
        return [
            name
            for name in names
            if self._clean.get(name) == labels[name]
            and not (name in broken and broken[name].epsilon <= epsilon)
        ]

    def _break(self, name: str, epsilon: float, attack: str, prediction: int) -> None:
        file = self._ledger.path(name, epsilon).relative_to(self._plan.folder).as_posix()
        self._broken[name] = Break(epsilon, attack, prediction, file)

    def _attack(self, batch: Batch, epsilon: float) -> Iterator[tuple[str, Outcome]]:
        rows = zip(batch.names, map(pixel_digest, batch.pixels), batch.labels.tolist(), strict=True)
        keys, new = {row[0]: digest_of(*row) for row in rows}, []
        for row, (name, key) in enumerate(keys.items()):
            if outcome := self._ledger.recall(key, name, epsilon):
                yield name, outcome
            else:
                new.append(row)
        if new:
            stepper, seed = self._plan.stepper(epsilon), self._plan.seed
            for name, outcome, pixels in white_box.attack(
                self._pipeline, stepper, batch[np.array(new)], seed
            ):
                self._ledger.note(keys[name], name, epsilon, outcome, pixels)
                yield name, outcome

    def run_white_box(self) -> None:
        names, pipeline = self._specimens.names, self._pipeline
        title = f"{'White-box' if pipeline.slopes else 'Clean images'} {pipeline.defense.name}"
        with progress(title.strip(), len(names)) as bar:
            for number, part in enumerate(chunks(names, self._plan.at_once)):
                if len(batch := self._specimens.batch(part)):
                    self._clean |= zip(batch.names, pipeline.answers(batch).tolist(), strict=True)
                for epsilon in self._plan.epsilons if pipeline.slopes else ():
                    chosen = np.isin(batch.names, self._standing(part, epsilon))
                    for name, outcome in self._attack(batch[chosen], epsilon):
                        self._outcomes[epsilon][name] = outcome
                        if outcome.stage:
                            self._break(name, epsilon, outcome.stage, outcome.prediction)
                        bar.update(bool(outcome.stage) or epsilon == self._plan.epsilons[-1])
                bar.update(number * self._plan.at_once + len(part) - bar.n)
        # All the predictions show a fault in the labels that a sample may not.
        labels = self._specimens.labels
        labels.refuse_shift(self._clean, [labels.base or 0])
        values = [labels.values[name] for name in self._clean]
        doubt = labels.order_doubt(self._clean) or labels.doubt
        self._caveats += of_labels(values, len(set(labels.values.values())), doubt)

    def check_gradient(self) -> None:
        if not self._pipeline.slopes:
            title = self._pipeline.predictor.target.title
            text = f"only transfer was tried, since {title} is a function with no gradient"
            self._caveats.insert(0, Caveat("transfer_only", text))
            return
        self._caveats += checks.got_round(self._pipeline, self._sample)
        # Images that fall only at a larger budget still bear on the smaller one's figure.
        if standing := self._standing([*self._clean], epsilon := self._plan.epsilons[0]):
            stalled = sum(self._outcomes[epsilon][name].is_stalled for name in standing)
            self._caveats += checks.of_stalled(stalled, len(self._clean))
            sample = self._specimens.batch(spread(standing, _CHECKED))
            self._caveats += checks.of_survivors(self._pipeline, sample, self._plan.seed)

    def _transfer(self, preset: str, epsilon: float, names: Sequence[str]) -> tuple[int, int]:
        """How many of these images it breaks, and on how many more it beats white-box."""
        pipeline, counts = self._pipeline, Counter[str]()
        # A random model gets its one deciding draw from the white-box stage, if there was one.
        draws = pipeline.draws if pipeline.slopes else 1
        for batch in self._plan.transfer.images(preset, self._plan.stepper(epsilon), names):
            answers = white_box.wrong_answers(pipeline, batch, f"{epsilon}/{preset}", draws)
            is_nearer = np.zeros(len(batch), bool)
            if pipeline.slopes:
                margins = pipeline.margins(batch, preset)
                theirs = [self._outcomes[epsilon][name].margin for name in batch.names]
                is_nearer = margins.mean(axis=0) + checks.error_of_mean(margins) < np.subtract(
                    theirs, _TIE * np.abs(theirs)
                )
            counts.update(
                broken=int(np.sum(answers >= 0)), nearer=int(np.sum(is_nearer & (answers < 0)))
            )
            for name, pixels, answer in zip(batch.names, batch.pixels, answers, strict=True):
                if answer >= 0:
                    self._ledger.keep(name, epsilon, pixels)
                    self._break(name, epsilon, f"transfer, {preset}", int(answer))
        self._transfers.append(
            Attempt(epsilon, f"transfer, {preset}", len(names), counts["broken"])
        )
        return counts["broken"], counts["nearer"]

    def run_transfer(self) -> None:
        """It costs far more than a small model's whole audit, so a trial may stand for it.

        The trial takes the images nearest to falling. Unless white-box came nearer on each of
        them, and passed its checks, every image that stands is attacked.
        """
        plan = self._plan
        is_in_doubt = plan.transfer_all or any(
            caveat.kind in checks.DOUBTS for caveat in self._caveats
        )
        for epsilon in plan.epsilons:
            standing = partial(self._standing, [*self._clean], epsilon)
            if not (names := standing()):
                return
            if not plan.transfer:
                self._caveats.append(
                    Caveat(
                        "no_transfer",
                        "no transfer was tried, so one check for masked gradients is missing",
                    )
                )
                return
            broken = nearer = 0
            if not is_in_doubt:
                nearest = sorted(names, key=lambda name: self._outcomes[epsilon][name].margin)
                broken, nearer = self._transfer("fast", epsilon, nearest[:_TRIED_BY_TRANSFER])
                is_in_doubt = bool(broken or nearer)
            if is_in_doubt and standing():
                log.info("Transfer to the %d images that stand at %g", len(standing()), epsilon)
                more, nearer = self._transfer("best", epsilon, standing())
                broken += more
            if self._pipeline.slopes:
                self._caveats += checks.of_transfer(broken, nearer, len(names), len(self._clean))

    def _attempts(self, epsilon: float) -> Iterator[Attempt]:
        stages = Counter(outcome.stage for outcome in self._outcomes[epsilon].values())
        tried = stages.total()
        for stage in white_box.STAGES[0 if self._pipeline.defense.stages else 1 :]:
            if tried:
                yield Attempt(epsilon, stage, tried, stages[stage])
            tried -= stages[stage]
        yield from (each for each in self._transfers if each.epsilon == epsilon)

    def finding(self) -> Finding:
        names, labels, pipeline = [*self._clean], self._specimens.labels, self._pipeline
        epsilons, target = [0.0, *self._plan.epsilons], pipeline.predictor.target
        attempts = [each for epsilon in epsilons[1:] for each in self._attempts(epsilon)]
        standing = (set(self._standing(names, epsilon)) for epsilon in epsilons)
        holds = [np.array([name in each for name in names]) for each in standing]
        curve = [
            CurvePoint(epsilon, sum(each.epsilon <= epsilon for each in attempts), accuracy)
            for epsilon, accuracy in zip(epsilons, map(share, holds), strict=True)
            if accuracy
        ]
        values = [labels.values[name] for name in names]
        finding = Finding(
            target.name,
            target.title,
            pipeline.defense.name,
            curve,
            self._caveats,
            wrong_when_clean=[name for name, held in zip(names, holds[0], strict=True) if not held],
            broken={name: self._broken[name] for name in names if name in self._broken},
            attempts=attempts,
            by_class=by_class(values, holds, target.classes, labels.class_names, labels.base or 0),
        )
        finding.caveats += of_accuracy(finding.full_title, curve[0].accuracy, target.classes)
        if damaged := [name for name in self._specimens.names if name not in self._clean]:
            finding.caveats.append(Caveat("left_out", f"left out, damaged: {some(damaged)}"))
        return finding

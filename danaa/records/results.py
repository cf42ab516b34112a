"""The results of scoring."""

from typing import Literal

import numpy as np
from msgspec import Struct, field

from ..attacks.threat import Threat
from .manifest import Attack, Cost, Flips, Sides, Source, Weights

RATES = {
    "clean_accuracy": "clean images predicted correctly",
    "success_rate": "adversarial images predicted wrongly (the paper's definition)",
    "flip_rate": "predictions that the attack changed (what the authors' script logs)",
    "success_on_correct": "predicted wrongly, among images first predicted correctly",
    "targeted_success_rate": "adversarial images predicted as their target classes",
}
CaveatKind = Literal[
    "budget_unused",
    "labels_changed",
    "labels_doubtful",
    "left_out",
    "low_accuracy",
    "no_labels",
    "originals_changed",
    "originals_resized",
    "other_weights",
    "over_budget",
    "unchanged",
    "unfair_sample",
    "unknown_source",
    "unrepeatable",
    "weak_attack",
]

AuditKind = Literal[
    "accuracy_stays",
    "masked_gradients",
    "misleading_gradients",
    "no_transfer",
    "transfer_only",
    "transfer_wins",
    "zero_gradients",
]


class Caveat(Struct, frozen=True):
    """Something that weakens a figure, or voids it."""

    kind: CaveatKind | AuditKind
    text: str
    void: bool = False

    def __str__(self) -> str:
        return f"void: {self.text}" if self.void else self.text


class Rate(Struct):
    percent: float
    low: float
    high: float
    count: int
    total: int


class ClassAccuracy(Struct):
    name: str
    label: int
    images: int
    correct: int
    correct_under_attack: list[int]  # An audit has one count for each budget.


class DefendedTarget(Struct):
    model: str
    title: str
    defense: str

    @property
    def full_title(self) -> str:
        return " + ".join(filter(None, [self.title, self.defense]))


class Score(DefendedTarget):
    white_box: bool
    classes: int
    clean_accuracy: Rate | None
    success_rate: Rate | None
    flip_rate: Rate
    success_on_correct: Rate | None
    clean_predictions: list[int]
    adversarial_predictions: list[int]
    targeted_success_rate: Rate | None = None
    self_disagreement: Flips | None = None
    void: bool = False
    caveats: list[Caveat] = field(default_factory=list)
    by_class: list[ClassAccuracy] = field(default_factory=list)

    def rate(self, name: str) -> Rate | None:
        found: Rate | None = getattr(self, name)
        return found

    @property
    def success(self) -> Rate | None:
        """At the run's own goal. A score has only one of the two."""
        return self.targeted_success_rate or self.success_rate


class Perturbation(Struct):
    largest: int = 0  # in any one value
    budget: float | None = None
    over_budget: list[str] = field(default_factory=list)
    psnr: float | None = None
    ssim: float | None = None
    unchanged: list[str] | None = None
    norm: str = "linf"  # of the budget
    largest_l2: float | None = None

    @property
    def size(self) -> float:
        """The largest change, under the budget's norm."""
        return self.largest if self.norm == "linf" else self.largest_l2 or 0


class Run(Struct):
    """One attack's images, and their scores."""

    title: str
    images: list[str]
    perturbation: Perturbation
    adv_path: str | None = None
    ori_path: str | None = None
    attack: Attack | None = None
    precision: str | None = None
    image_size: Sides | None = None
    sources: list[Source] = field(default_factory=list)
    other_settings: list[str] = field(default_factory=list)
    source_flips: Flips | None = None
    cost: Cost | None = None
    checkpoint_dir: str | None = None
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    changed_originals: list[str] = field(default_factory=list)
    preparation: str | None = None
    label_origin: str | None = None
    label_base: int | None = None
    label_doubt: str | None = None
    changed_labels: list[str] = field(default_factory=list)
    classes_in_input: int | None = None
    labels: list[int] | None = None
    targeted: bool = False
    target_origin: str | None = None
    targets: list[int] | None = None
    scores: list[Score] = field(default_factory=list)
    in_table: bool | None = None
    sweeps: list[str] = field(default_factory=list)
    class_names: list[str] | None = None

    @property
    def source(self) -> str:
        return "+".join(source.model for source in self.sources)

    @property
    def attack_name(self) -> str:
        return self.attack.name if self.attack else ""

    @property
    def threat(self) -> Threat:
        return Threat(self.targeted, self.perturbation.norm)

    @property
    def terms(self) -> tuple[Threat, float]:
        """Runs are rivals only on equal terms. Another tool's budget is what it used, if less."""
        found = self.perturbation
        budget = found.size if found.budget is None else found.budget
        used = min(budget, found.largest) if found.norm == "linf" else budget
        return self.threat, self.options.get("max_epsilon", used)

    @property
    def success_name(self) -> str:
        return "targeted_success_rate" if self.targeted else "success_rate"

    @property
    def on_target_already(self) -> set[str]:
        """Images whose target is their own label. Reaching it would show nothing."""
        rows = zip(self.images, self.labels or [], self.targets or [], strict=False)
        return {name for name, label, target in rows if label == target}

    def succeeded(self, score: Score) -> dict[str, bool]:
        """For each image that counts, whether the attack reached its goal."""
        classes = self.targets if self.targeted else self.labels
        if not classes:
            return {}
        outcomes = self.threat.goal.reached(
            np.array(score.adversarial_predictions), np.array(classes)
        )
        left_out = self.on_target_already
        pairs = zip(self.images, outcomes.tolist(), strict=True)
        return {name: outcome for name, outcome in pairs if name not in left_out}

    @property
    def options(self) -> dict[str, int | float]:
        return self.attack.options if self.attack else {}


class Defense(Struct):
    name: str
    stages: list[dict[str, str | int | float]]
    seed: int


class CurvePoint(Struct):
    epsilon: float
    attacks: int
    accuracy: Rate


class Verdict(DefendedTarget):
    curve: list[CurvePoint]
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def void(self) -> bool:
        return any(caveat.void for caveat in self.caveats)


class Gate(Struct):
    """The outcome of `--fail_under`."""

    fail_under: float
    passed: bool
    reasons: list[str]  # why not


class Comparison(Struct):
    run: str
    source: str
    attack: str
    model: str
    rate: str
    measured: Rate
    reference: float
    difference: float
    inside_interval: bool
    origin: str
    caveats: list[str]


class PairedTest(Struct):
    source: str
    attack: str
    seed: int | None
    model: str
    difference: float
    only_first: int
    only_second: int
    p_value: float
    caveats: list[Caveat] = field(default_factory=list)
    defense: str = ""
    images: int | None = None
    runs: tuple[str, str] | None = None  # their titles; None for DANAA against NAA


class Claim(Struct):
    attack: str
    mean: float | None
    maximum: float | None
    claimed_mean: float
    claimed_maximum: float
    caveats: list[str]


class Results(Struct):
    created: str
    device: str
    versions: dict[str, str]
    weights: dict[str, Weights]
    defenses: list[Defense]
    runs: list[Run]
    verdicts: list[Verdict] = field(default_factory=list)
    no_verdict: str | None = None
    not_fetched: list[str] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    paired_tests: list[PairedTest] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    protocol: str | None = None  # None for the paper's
    gate: Gate | None = None
    short_names: dict[str, str] = field(default_factory=dict)

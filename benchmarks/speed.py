"""Time every feature through the command line and the API, against the matrix-product rate.

With no flags this takes hours on a small CPU; narrow it with --cases and --images.
"""

import argparse
import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from danaa.attacks.registry import ATTACKS, MODIFIERS, make_attack
from danaa.nets.architectures import ARCHITECTURES

from danaa.defaults import ATTACK, SOURCE
from danaa.evaluation.defenses import KINDS
from danaa.evaluation.folders import PREDICTIONS

from .measure import ROOT, Cost, matrix_rate, print_header, print_row, python
from .prepare import SIZES, write_photos

_LARGE_RUN, _POINTS_IN_LARGE_RUNS = 100, 6
_IMPORTED = {"resnet50": "resnet50.tv_in1k", "vit": "vit_base_patch16_224.augreg2_in21k_ft_in1k"}
_API = {
    "attack": "images, names = danaa.read_images(given.pop('input_dir')); given.pop('output_dir'); "
    "count = given.pop('limit'); given.pop('label_base'); "
    "given['model'] = given.pop('model_name'); "
    "print(danaa.attack(images[:count], names=names[:count], **given).record['cost']['gflop'])",
    "verify": "danaa.verify_folder(**given)",
    "audit": "danaa.audit(**given)",
}
_OWN_ATTACK, _AUDITED = f"{ROOT}/examples/drift_attack.py:Drift", "timm:resnet18.a1_in1k"
_MOST_STEPS = 30
_NOISE = 5  # A shorter time after start-up, in seconds, says little.


@dataclass(frozen=True)
class Case:
    command: str = "attack"
    attack: str = ATTACK
    source: str | None = None  # that of --source
    defense: str | None = None
    report: bool = False


CASES = {
    **{name: Case(attack=name) for name in ATTACKS},
    "own": Case(attack=_OWN_ATTACK),
    **{f"{ATTACK}-{modifier}": Case(attack=f"{ATTACK}-{modifier}") for modifier in MODIFIERS},
    **{name: Case(source=name) for name in ARCHITECTURES if name != SOURCE},
    **{name: Case(source=f"timm:{weights}") for name, weights in _IMPORTED.items()},
    "verify": Case("verify"),
    **{name: Case("verify", defense=name) for name in KINDS},
    "report": Case("verify", report=True),
    "audit": Case("audit"),
}


def run(interface: str, command: str, flags: dict[str, Any]) -> Cost:
    flags = {name: value for name, value in flags.items() if value is not None}
    if interface == "cli":
        words = (value if name == "model" else f"--{name}={value}" for name, value in flags.items())
        return python("-m", "danaa", command, *words)
    return python("-c", f"import danaa; given = {flags!r}; {_API[command]}")


class Bench:
    def __init__(self, scratch: Path, arguments: argparse.Namespace) -> None:
        self.scratch, self.arguments = scratch, arguments
        sources = {arguments.source, *(CASES[name].source for name in arguments.cases)} - {None}
        self.facts = json.loads(python("-m", "benchmarks.prepare", scratch, *sources).output)
        self.precision = arguments.precision or self.facts["precision"]
        self._latest_rate: dict[str, float] = {}  # one row's "after" is the next one's "before"
        self._start_ups: dict[tuple[Case, str, str], float] = {}

    def _photos(self, kind: str, count: int) -> str:
        folder = self.scratch / f"{kind}-{count}"
        return str(self.arguments.input_dir or write_photos(folder, kind, count))

    def _attack(
        self, case: Case, interface: str, kind: str, count: int, output: Path, **options: float
    ) -> Cost:
        shutil.rmtree(output, ignore_errors=True)
        flags = {
            "input_dir": self._photos(kind, count),
            "output_dir": str(output),
            "limit": count,
            "label_base": 1,
            "model_name": case.source,
            "attack_method": case.attack,
            "precision": self.precision,
            "checkpoint_dir": str(self.scratch),
        }
        return run(interface, "attack", flags | options)

    def _verify(self, case: Case, interface: str, kind: str, count: int) -> Cost:
        folder = self.scratch / f"verified-{kind}-{count}"
        if not folder.exists():
            cheapest = {"ens": self.arguments.ens or 1, "num_iter": 1}
            self._attack(Case(source=case.source), "cli", kind, count, folder, **cheapest)
        shutil.rmtree(folder / PREDICTIONS, ignore_errors=True)
        report = str(folder / "report.html") if case.report else None
        flags = {"adv_path": str(folder), "models": case.source, "defense": case.defense}
        return run(interface, "verify", flags | {"report": report})

    def _audit(self, case: Case, interface: str, kind: str, count: int) -> Cost:
        shutil.rmtree(folder := self.scratch / "audit", ignore_errors=True)
        flags = {"model": _AUDITED, "input_dir": self._photos(kind, count), "limit": count}
        return run(interface, "audit", flags | {"label_base": 1, "output_dir": str(folder)})

    def _cut_down(self, case: Case, count: int) -> dict[str, int]:
        """The share of the matrix rate does not depend on how many copies or steps there are."""
        if case.attack == _OWN_ATTACK or (attack := make_attack(case.attack)).preset:
            return {}
        options = {key: 2 for modifier in attack.modifiers.values() for key in modifier.effort}
        if attack.schedule.num_iter > _MOST_STEPS:
            options["num_iter"] = _MOST_STEPS
        if "ens" in attack.options:
            usual = _POINTS_IN_LARGE_RUNS if count >= _LARGE_RUN else 30
            options["ens"] = self.arguments.ens or usual
        return options

    def _start_up(self, case: Case, interface: str, kind: str) -> float:
        if (key := (case, interface, kind)) in self._start_ups:
            return self._start_ups[key]
        if case.command == "attack":
            has_path = case.attack != _OWN_ATTACK and "ens" in make_attack(case.attack).options
            least = dict.fromkeys([*self._cut_down(case, 1), "num_iter", *["ens"] * has_path], 1)
            cost = self._attack(*key, 1, self.scratch / "least", **least)
        else:
            cost = getattr(self, f"_{case.command}")(*key, 1)
        return self._start_ups.setdefault(key, cost.seconds)

    def measure(self, name: str, interface: str, kind: str, count: int) -> None:
        case = replace(CASES[name], source=CASES[name].source or self.arguments.source)
        precision = self.precision if case.command == "attack" else "float32"
        before = self._latest_rate.get(precision) or matrix_rate(precision)
        start_up, gflop = self._start_up(case, interface, kind), 0.0  # An audit's is not counted.
        if case.command == "attack":
            kept = Path(self.arguments.keep or self.scratch, name)
            cost = self._attack(case, interface, kind, count, kept, **self._cut_down(case, count))
            gflop = (
                float(cost.output)
                if interface == "api"
                else json.loads((kept / "manifest.json").read_text())["cost"]["gflop"]
            )
        elif case.command == "verify":
            gflop = 2 * self.facts["gflop"][case.source] * (2 if case.defense else 1)
            cost = self._verify(case, interface, kind, count)
        else:
            cost = self._audit(case, interface, kind, count)
        working = cost.seconds - start_up
        self._latest_rate = {precision: matrix_rate(precision)}
        rate = (before + self._latest_rate[precision]) / 2
        print_row(
            name,
            interface,
            kind,
            count,
            precision,
            f"{start_up:.1f}",
            f"{cost.seconds:.1f}",
            f"{cost.seconds / count:.3f}",
            f"{cost.gigabytes:.2f}",
            f"{gflop:.0f}" if gflop else "",
            f"{rate:.0f}",
            f"{count * gflop / cost.seconds / rate:.0%}" if gflop else "",
            f"{count * gflop / working / rate:.0%}" if gflop and working > _NOISE else "",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--source", default=SOURCE, help="for the cases that name none")
    parser.add_argument("--images", nargs="+", type=int, default=[1, 10, 100])
    parser.add_argument("--interfaces", nargs="+", choices=("cli", "api"), default=["cli", "api"])
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=SIZES,
        default=list(SIZES),
        help="299x299 PNGs, 12-megapixel JPEGs",
    )
    parser.add_argument("--input_dir", type=Path, help="your own images, labelled from 1, instead")
    parser.add_argument(
        "--precision", choices=("float32", "bfloat16"), help="default: as `danaa attack` chooses"
    )
    parser.add_argument(
        "--ens",
        type=int,
        help=f"path points (default: 30, or {_POINTS_IN_LARGE_RUNS} from {_LARGE_RUN} images)",
    )
    parser.add_argument("--keep", type=Path, help="a new folder to leave each case's last run in")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments)
        print(
            f"{bench.facts['device']}; --help takes "
            f"{python('-m', 'danaa', 'attack', '--help').seconds:.2f} s\n"
        )
        print_header(
            "Case",
            "Interface",
            "Input",
            "Images",
            "Precision",
            "Start-up, s",
            "Whole, s",
            "s/image",
            "Peak GB",
            "GFLOP/image",
            "Matrix GFLOP/s",
            "Share",
            "After start-up",
        )
        kinds = ["own"] if arguments.input_dir else arguments.inputs
        for row in product(arguments.cases, arguments.interfaces, kinds, arguments.images):
            bench.measure(*row)


if __name__ == "__main__":
    main()

"""The commands and their flags."""

import argparse
from difflib import get_close_matches
from typing import Any, NoReturn

from .. import __version__
from ..attack_choice import IN_GREY_LEVELS, built_in, grey_levels, named_attack
from ..attacks.options import SettingError
from ..attacks.registry import ATTACKS, MODIFIERS, OPTIONS, PRESETS, option_help
from ..attacks.threat import BUDGETS
from ..defaults import (
    ATTACK,
    AUDIT_EPSILON,
    AUTHORS_IMAGES,
    MAX_EPSILON,
    PAPER_SOURCES,
    REPRODUCTION_DIR,
    SOURCE,
    default_output_dir,
)

_HELP = ("-h", "--help")
_MODEL_NAMES = (
    "a name from `danaa models`, timm:NAME, ARCHITECTURE=CHECKPOINT, MODEL.keras@LOW:HIGH, "
    "SAVED_MODEL@LOW:HIGH or FILE.py:NAME@LOW:HIGH"
)


class Parser(argparse.ArgumentParser):
    """Flags left out stay out of the result, so the library's defaults are the only ones."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **arguments)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")

    def _add_own_options(self, arguments: list[str]) -> None:
        """A user's attack is loaded early only for --help. Otherwise it checks its flags itself."""
        parsed, unknown = super().parse_known_args([a for a in arguments if a not in _HELP])
        texts = getattr(parsed, "attacks", [getattr(parsed, "attack_method", ATTACK)])
        if not (own := [name for text in texts for name in text.split(",") if not built_in(name)]):
            return
        flags = (each.partition("=")[0] for each in unknown if each.startswith("--"))
        meanings = dict.fromkeys(flags, "")
        try:
            for attack in map(named_attack, own if set(_HELP) & set(arguments) else []):
                methods = {attack.name: attack.method_type}
                for name in attack.declared.keys() - OPTIONS.keys():
                    meanings[f"--{name}"] = option_help(name, methods).replace("%", "%%")
        except SettingError as error:
            self.error(str(error))
        group = self.add_argument_group("options of your own attack")
        for flag, meaning in sorted(meanings.items()):
            group.add_argument(flag, type=float, metavar="N", help=meaning)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if "--num_iter" in self._option_string_actions:
            self._add_own_options(args)
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            nearest = get_close_matches(unknown[0].partition("=")[0], self._option_string_actions)
            self.error(
                f"unknown argument {unknown[0]!r}"
                + (f"; nearest: {', '.join(nearest)}" if nearest else "")
            )
        return parsed, unknown


def _levels(text: str) -> float:
    try:
        return float(grey_levels(text))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write grey levels, as 16 or 16/255, not {text}"
        ) from None


def _add_threat(parser: Parser, targets_from: str, default_norm: str) -> None:
    group = parser.add_argument_group("goal and budget")
    group.add_argument(
        "--targeted",
        action="store_true",
        help=f"each image has a class to reach: the label file's targeted_label, {targets_from}",
    )
    group.add_argument(
        "--target_class",
        metavar="CLASS",
        help="one class to reach: its name, its WordNet id, or its number as the labels count",
    )
    group.add_argument(
        "--norm",
        choices=BUDGETS,
        help=f"of --max_epsilon: for each value, or over the whole image (default: {default_norm})",
    )


def _add_baseline(parser: Parser) -> None:
    parser.add_argument(
        "--baseline", metavar="ATTACK|FOLDER", help="test each other attack against this, in pairs"
    )


def _add_attack_options(parser: Parser) -> None:
    _add_threat(parser, "else a seeded draw", "linf")
    group = parser.add_argument_group("attack options")
    group.add_argument(
        "--equal_cost",
        type=float,
        metavar="PASSES",
        help="scale samples and steps to the arithmetic of so many passes through the source",
    )
    for name in OPTIONS:
        kind = _levels if name in IN_GREY_LEVELS else float
        group.add_argument(f"--{name}", type=kind, metavar="N", help=option_help(name))


def _add_image_size(parser: Parser, meaning: str = "the size of a model that has none") -> None:
    parser.add_argument("--image_size", metavar="N|HxW", help=meaning)


def _add_labels(parser: Parser) -> None:
    parser.add_argument(
        "--labels",
        metavar="FILE",
        help="a labels.txt, a filename,label CSV, or `none` (default: "
        "a label file near the images, else none)",
    )
    parser.add_argument(
        "--label_base",
        type=int,
        choices=(0, 1),
        help="the number of the first class (default: the one that the clean predictions agree "
        "with)",
    )
    parser.add_argument(
        "--class_names",
        metavar="FILE",
        help="your own classes, one a line in the model's order (default: the names of the class "
        "folders or in the label file, sorted)",
    )


def _add_weights(parser: Parser, one_file: bool = False) -> None:
    group = parser.add_argument_group("weights")
    if one_file:
        group.add_argument(
            "--checkpoint",
            metavar="PATH",
            help="the model's checkpoint: a file, prefix, folder or archive",
        )
    group.add_argument(
        "--checkpoint_dir",
        metavar="FOLDER",
        help="looked in before ./checkpoints, ./models_tf, ./models and the cache",
    )
    group.add_argument(
        "--weights",
        choices=("auto", "official", "hub"),
        help="insist on one kind (default: a checkpoint on disk, else the hub port, else the "
        "official archive)",
    )


def _add_gpu(parser: Any) -> None:
    parser.add_argument(
        "--GPU_ID", metavar="ID", help="sets CUDA_VISIBLE_DEVICES; -1 keeps to the CPU"
    )


def _add_hardware(parser: Parser, attacking: bool) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument(
        "--batch_size", type=int, metavar="N", help="images at a time (default: to suit the device)"
    )
    _add_gpu(group)
    if attacking:
        group.add_argument(
            "--precision",
            choices=("auto", "float32", "bfloat16"),
            help="of the source network (default: bfloat16 where the hardware has it)",
        )


def _add_defense(parser: Parser, verb: str) -> None:
    parser.add_argument(
        "--defense",
        nargs="+",
        action="extend",
        metavar="KIND:N",
        help=f"{verb} behind each of these: jpeg:75, bits:4, median:3, gaussian:1, "
        "resize_pad:331, FILE.py:FUNCTION; join with + to chain",
    )


def _add_short_names(parser: Parser) -> None:
    parser.add_argument(
        "--short_names",
        nargs="+",
        action="extend",
        metavar="LONG=SHORT",
        help="what tables call a model, folder or defense; SHORT alone names an audited model",
    )


def percent(text: str) -> float:
    return float(text.removesuffix("%"))


def _add_fail_under(parser: Parser) -> None:
    parser.add_argument(
        "--fail_under",
        type=percent,
        metavar="PERCENT",
        help="exit with status 4 if accuracy under attack is below this, or void",
    )


def _add_limit(parser: Parser) -> None:
    parser.add_argument(
        "--limit", type=int, metavar="N", help="only N images, spread over the classes"
    )


def _add_scoring(parser: Parser, default_models: str) -> None:
    parser.add_argument(
        "--models",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help=f"targets: `paper`, FILE.py:FUNCTION, {_MODEL_NAMES} (default: {default_models})",
    )
    _add_defense(parser, "also score")
    _add_short_names(parser)
    _add_baseline(parser)
    parser.add_argument(
        "--reference", metavar="FILE.csv", help="a table typed from a paper, to compare with"
    )


def _attack(parser: Parser) -> None:
    parser.add_argument(
        "--model_name",
        metavar="MODEL",
        help=f"the source, or several with commas: {_MODEL_NAMES} (default: {SOURCE})",
    )
    method = parser.add_mutually_exclusive_group()
    method.add_argument(
        "--attack_method",
        metavar="NAME",
        help=f"{', '.join(ATTACKS)} or FILE.py:NAME, with any of -{', -'.join(MODIFIERS)}; "
        f"-PD is -PI-DI (default: {ATTACK})",
    )
    method.add_argument(
        "--preset",
        dest="attack_method",
        choices=PRESETS,
        help="a tuned attack that transfers better than the paper's",
    )
    parser.add_argument(
        "--layer_name",
        metavar="LAYER",
        help="a name from `danaa models MODEL`, one for each source (default: the starred one)",
    )
    parser.add_argument(
        "--input_dir",
        metavar="FOLDER",
        help=f"the images, or `nips2017` (default: {AUTHORS_IMAGES} if it exists, else the "
        "bundled photos)",
    )
    parser.add_argument(
        "--output_dir",
        metavar="FOLDER",
        help="a run there is carried on (default: outputs/ATTACK-SOURCE)",
    )
    _add_labels(parser)
    _add_limit(parser)
    parser.add_argument("--shard", metavar="K/N", help="only the Kth of N parts, counting from 1")
    _add_image_size(parser, "the size that images are resized to (default: the source's)")
    _add_attack_options(parser)
    _add_weights(parser, one_file=True)
    _add_hardware(parser, attacking=True)


def _verify(parser: Parser) -> None:
    parser.add_argument(
        "--adv_path",
        "--output_dir",
        nargs="+",
        action="extend",
        metavar="FOLDER",
        help="adversarial images; several folders also give the worst case (default: "
        f"{default_output_dir()})",
    )
    parser.add_argument(
        "--ori_path", metavar="FOLDER", help="the originals (default: from the manifest)"
    )
    _add_labels(parser)
    _add_scoring(parser, "those of the paper's nine that are on disk or on the hub")
    parser.add_argument(
        "--seed", type=int, metavar="N", help="seed of random defenses (default: 0)"
    )
    parser.add_argument(
        "--max_epsilon",
        type=_levels,
        metavar="N",
        help=f"the budget to check (default: from the manifest, else {MAX_EPSILON:g})",
    )
    parser.add_argument(
        "--output_file",
        metavar="FILE",
        help="a .csv, .json, .md, .tex or .html; CSV and JSON go beside it, and earlier results "
        "are kept (default: "
        "results.csv in the first folder)",
    )
    _add_threat(parser, "for another tool's images", "from the manifest, else linf")
    _add_fail_under(parser)
    parser.add_argument("--report", metavar="FILE.html", help="also write an HTML page")
    _add_image_size(parser)
    _add_weights(parser, one_file=True)
    _add_hardware(parser, attacking=False)


def _audit(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"FILE.py:FUNCTION, {_MODEL_NAMES}")
    parser.add_argument(
        "--input_dir",
        required=True,
        metavar="FOLDER",
        help="labelled images, such as a folder for each class",
    )
    parser.add_argument(
        "--output_dir",
        metavar="FOLDER",
        help="an audit there is carried on (default: outputs/audit-MODEL)",
    )
    parser.add_argument(
        "--max_epsilon",
        nargs="+",
        action="extend",
        metavar="N[,N]",
        help=f"budgets, in grey levels (default: {AUDIT_EPSILON}; under l2, the length of 2 in "
        "every value)",
    )
    parser.add_argument(
        "--norm",
        choices=BUDGETS,
        help="of --max_epsilon: for each value, or over the whole image (default: linf)",
    )
    _add_defense(parser, "audit the model")
    _add_fail_under(parser)
    parser.add_argument(
        "--sources",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help="of the transfer attack, or `none` (default: timm's ResNet-50 if timm is installed, "
        f"else {SOURCE})",
    )
    parser.add_argument(
        "--transfer_all",
        action="store_true",
        help="transfer to every image that stands, even if a trial shows white-box to be stronger",
    )
    _add_labels(parser)
    _add_limit(parser)
    _add_short_names(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="of the random draws (default: 0)")
    _add_image_size(parser, "the size to attack at (default: the model's, else the images')")
    _add_weights(parser)
    _add_hardware(parser, attacking=False)


def seeds(text: str) -> int | list[int]:
    """A count, or a list if it has a comma."""
    return [int(piece) for piece in text.split(",") if piece] if "," in text else int(text)


def _reproduce(parser: Parser) -> None:
    parser.add_argument(
        "--protocol",
        choices=("paper", "transferattack"),
        help="whose sources, attacks, targets and settings to take (default: paper)",
    )
    parser.add_argument(
        "--sources",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help=f"A+B attacks two at once (default: {', '.join(PAPER_SOURCES)})",
    )
    parser.add_argument(
        "--attacks",
        "--preset",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"attacks and presets (default: the paper's twelve; with --sweep, {ATTACK})",
    )
    _add_scoring(parser, "the paper's nine")
    parser.add_argument(
        "--sweep",
        action="append",
        metavar="OPTION[=A,B]",
        help="also vary an option, over these values or a grid around its default",
    )
    parser.add_argument(
        "--seeds",
        type=seeds,
        metavar="N|A,B",
        help="repeat each run with N seeds, or with the listed ones",
    )
    parser.add_argument(
        "--input_dir", metavar="FOLDER", help="the images (default: nips2017, downloaded as needed)"
    )
    parser.add_argument(
        "--output_dir",
        metavar="FOLDER",
        help=f"runs there are carried on (default: {REPRODUCTION_DIR}, or outputs/PROTOCOL)",
    )
    _add_labels(parser)
    _add_limit(parser)
    _add_image_size(parser, "the size that images are resized to (default: the source's)")
    _add_attack_options(parser)
    _add_weights(parser)
    _add_hardware(parser, attacking=True)


def _report(parser: Parser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="a results.json, or its folder")
    _add_short_names(parser)
    _add_baseline(parser)
    parser.add_argument(
        "--output_file", metavar="FILE", help="a .csv, .json, .md, .tex or .html (default: print)"
    )


def _models(parser: Parser) -> None:
    parser.add_argument("model", nargs="?", default=None, help="list this model's layers")
    _add_image_size(parser)
    _add_weights(parser)


def _fetch(parser: Parser) -> None:
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help="models, `paper`, `all` or `nips2017`"
    )
    _add_weights(parser)


def build_parser() -> Parser:
    parser = Parser(
        prog="danaa",
        description="Measure how well adversarial examples transfer between image classifiers.",
    )
    parser.add_argument("--version", action="version", version=f"danaa {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_flags, summary in (
        ("attack", _attack, "make adversarial images on a source model"),
        ("verify", _verify, "score adversarial images on target models"),
        ("audit", _audit, "attack your own model in every way, and give its accuracy under attack"),
        (
            "reproduce",
            _reproduce,
            "run the paper's experiment or TransferAttack's, or a part, and write its report",
        ),
        ("report", _report, "show saved results again, or write them in another format"),
        ("models", _models, "list the models and what is on disk, or one model's layers"),
        ("fetch", _fetch, "download checkpoints or the NIPS 2017 images"),
        ("doctor", _add_gpu, "show the device and libraries, and check one small attack there"),
    ):
        add_flags(
            commands.add_parser(
                name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
            )
        )
    return parser

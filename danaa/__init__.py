"""Measure how well adversarial examples transfer between image classifiers.

Importing this does not import TensorFlow; the first call that needs it does.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# In a checkout, nets/, checkpoints/ and attacks/ lie beside this package, not inside it.
_package = Path(__file__).resolve().parent
if not (_package / "attacks" / "loop.py").exists():
    __path__.append(str(_package.parent))

if TYPE_CHECKING:
    from .api import audit, read_results, reproduce, verify_folder
    from .evaluation.arrays import verify
    from .inputs.arrays import read_images
    from .messages import DanaaWarning, InputError
    from .runs.arrays import Adversarial, Attribution, attack, attribute
    from .runs.folders import attack_folder

_HOMES = {
    ".api": ["audit", "read_results", "reproduce", "verify_folder"],
    ".evaluation.arrays": ["verify"],
    ".runs.arrays": ["Adversarial", "Attribution", "attack", "attribute"],
    ".runs.folders": ["attack_folder"],
    ".inputs.arrays": ["read_images"],
    ".messages": ["DanaaWarning", "InputError"],
}
__all__ = [
    "Adversarial",
    "Attribution",
    "DanaaWarning",
    "InputError",
    "attack",
    "attack_folder",
    "attribute",
    "audit",
    "read_images",
    "read_results",
    "reproduce",
    "verify",
    "verify_folder",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

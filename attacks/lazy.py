"""TensorFlow and NumPy, imported at first use, so that `--help` can read any attack's options."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "Tensor", "np", "tf"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf
    from numpy import ndarray as Array
    from tensorflow import Tensor
else:
    np, tf, Array, Tensor = _Module("numpy"), _Module("tensorflow"), Any, Any

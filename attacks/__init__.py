"""Attacks as TensorFlow graph ops, on any model with logits and named layers.

These are the names that an attack's own file needs. TensorFlow is imported only at first use.
"""

from .estimators import Estimator, Filter
from .importance import Weighing
from .options import option
from .task import Method, Objective, Task
from .transforms import Pass, Transform
from .updates import Update
from .views import View

__all__ = [
    "Estimator",
    "Filter",
    "Method",
    "Objective",
    "Pass",
    "Task",
    "Transform",
    "Update",
    "View",
    "Weighing",
    "option",
]

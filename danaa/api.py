"""The commands as functions. Results come as JSON's own types, with the keys of results.json."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from .auditing.audit import run_audit
from .evaluation.folders import score_folders
from .evaluation.scoring import warn_of_caveats
from .paper.experiment import run_experiment
from .records.versions import plain, stored_results
from .reports.files import Unsaved


def _saving[**Flags](command: Callable[Flags, Unsaved]) -> Callable[Flags, Any]:
    @wraps(command, assigned=["__doc__"])
    def run(*arguments: Flags.args, **flags: Flags.kwargs) -> Any:
        unsaved = command(*arguments, **flags)
        unsaved.save()
        warn_of_caveats(unsaved.results)
        return plain(unsaved.results)

    return run


verify_folder, reproduce = _saving(score_folders), _saving(run_experiment)
audit = _saving(run_audit)


def read_results(path: str | Path) -> Any:
    """Return a results.json of any release, in today's format."""
    return plain(stored_results(Path(path)))

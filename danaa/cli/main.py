"""The entry point: one-line errors, narration on stderr, and Ctrl-C."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .flags import build_parser

INTERRUPTED = 130


def _say(message: str) -> None:
    from tqdm import tqdm

    from ..messages import printable

    tqdm.write(printable(message), sys.stderr)  # keeps clear of a progress bar


class _Narrator(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _way_on(flags: dict[str, Any]) -> str:
    if (
        any(".py:" in name for name in [*flags.get("models", []), *flags.get("defense", [])])
        and "model" not in flags
    ):
        return "Finished images are kept, but whatever comes from a Python file is scored afresh."
    return "Finished work is kept; the same command carries on."


def _run(command: str, flags: dict[str, Any]) -> int:
    from .. import runtime
    from ..attacks.options import SettingError
    from ..checkpoints.catalogue import CheckpointError
    from ..messages import DanaaWarning, InputError, log
    from ..nets.interface import NetworkError
    from . import commands

    narrator = _Narrator()
    log.addHandler(narrator)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DanaaWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            runtime.own_process(flags.pop("GPU_ID", None))
            return int(getattr(commands, command)(**flags))
    except (InputError, CheckpointError, NetworkError, SettingError) as error:
        _say(f"error: {error}")
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _say(f"error: {place}{error.strerror or error}. Put that right. {_way_on(flags)}")
    except MemoryError:
        _say("error: out of memory; lower --batch_size")
    except Exception as error:
        if not runtime.is_gpu_fault(error):
            raise
        reason = str(error).split("[[")[0].strip().rpartition("\n")[2]
        _say(f"error: the GPU failed: {reason}. Try `danaa doctor`, or --GPU_ID -1 for the CPU")
    finally:
        log.removeHandler(narrator)
        log.setLevel(logging.NOTSET)
        log.propagate = True
    return 1


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(build_parser().parse_args(arguments))
    try:
        return _run(flags.pop("command"), flags)
    except KeyboardInterrupt:
        print(f"\nInterrupted. {_way_on(flags)}", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # a normal exit would wait for the batches under way

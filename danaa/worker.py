"""An object that lives in a process of its own.

Users' files then cannot see each other's modules, and PyTorch never meets TensorFlow.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .messages import PASSED_ON, InputError, blamed_on
from .processor import settings_for_any_work

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()


class Worker:
    """Builds `make(*arguments)` there. `name` is blamed for whatever goes wrong."""

    def __init__(self, name: str, make: Callable[..., Any], *arguments: Any) -> None:
        self._name, self._lock = name, threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Recent GPUs round float32 products to TF32, which is too coarse for scoring.
            env=os.environ | {"NVIDIA_TF32_OVERRIDE": "0"} | settings_for_any_work(),
        )
        weakref.finalize(self, _stop, self._process)
        # It is not waited for here, so that the caller can start TensorFlow meanwhile.
        self._is_made = False
        self._send((name, make, arguments))

    def _send(self, request: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The answer then shows that it has ended.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def _answer(self) -> Any:
        assert self._process.stdout
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError as error:
            raise InputError(
                f"{self._name} ended its process, with status {self._process.wait()}; "
                "if it ran out of memory, lower --batch_size"
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            if not self._is_made:
                self._is_made = True
                self._answer()
            self._send((method, arguments))
            return self._answer()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever the user's code reads or prints must keep out of the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def answer(work: Callable[[], object]) -> None:
        try:
            with blamed_on(name):
                result = work()
        except PASSED_ON as error:
            result = error
        sys.stdout.flush()
        pickle.dump(result, answers)
        answers.flush()

    made: list[object] = []
    with suppress(EOFError, BrokenPipeError):
        name, make, arguments = pickle.load(requests)
        answer(lambda: made.append(make(*arguments)))
        while True:
            method, arguments = pickle.load(requests)
            answer(lambda: getattr(made[0], method)(*arguments))  # noqa: B023  (called at once)

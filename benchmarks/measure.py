"""Timing a process, and the machine's own yardstick. Needs Linux."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_SIDE = 3000


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # peak resident memory
    output: str


def python(*arguments: object) -> Cost:
    """Run Python in a fresh process, start-up included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=errors,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{errors.read()}\nexit code {os.waitstatus_to_exitcode(status)}")
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, output.read())


def matrix_rate(precision: str) -> float:
    """GFLOP/s of TensorFlow's own large matrix product."""
    return float(python("-m", "benchmarks.measure", precision).output)


def _print_matrix_rate(precision: str) -> None:
    from danaa import runtime

    tf = runtime.tensorflow()
    matrix = tf.cast(tf.random.normal([_SIDE, _SIDE]), precision)
    times = []
    for _ in range(21):
        began = time.perf_counter()
        tf.matmul(matrix, matrix)[0, 0].numpy()
        times.append(time.perf_counter() - began)
    print(2 * _SIDE**3 / 1e9 / statistics.median(times[1:]))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


if __name__ == "__main__":
    _print_matrix_rate(sys.argv[1])

"""Each row of docs/hardware.md, with stand-ins for the card, the driver and the cgroup."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program, XlaWarning

from danaa import cards, doctor, limits, processor, runtime
from danaa.messages import InputError
from danaa.runs.programs import Programs
from danaa.worker import Worker
from tests.conftest import QUICK, ROOT, pngs, tiny_process, write_lines

NVIDIA_SMI = """#!/bin/sh
if [ "$1" = -L ]; then cat <<END
GPU 0: Small (UUID: GPU-aaa)
GPU 1: Large (UUID: GPU-bbb)
GPU 2: Sliced (UUID: GPU-ccc)
  MIG 1g.10gb     Device  0: (UUID: MIG-ddd)
  MIG 3g.40gb     Device  1: (UUID: MIG-eee)
END
else cat <<END
0, GPU-aaa, Small, 2000
1, GPU-bbb, Large, 80000
2, GPU-ccc, Sliced, [Insufficient Permissions]
END
fi
"""


@pytest.fixture(autouse=True)
def nothing_remembered():
    cached = runtime._gpu, runtime._warn_of_unused_gpu, limits.cores
    for function in cached:
        function.cache_clear()
    yield
    for function in cached:
        function.cache_clear()


@pytest.fixture
def driver(monkeypatch):
    Path("nvidia-smi").write_text(NVIDIA_SMI)
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def gpu(monkeypatch, driver):
    def start(capability=(9, 0), **packages):
        device = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        details = {"compute_capability": capability}
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [device])
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
        monkeypatch.setattr(cards, "installed", lambda name: packages.get(name[-4:]))
        return runtime.start()

    return start


@pytest.mark.parametrize(
    ("chosen", "batches"),
    [
        ("0", [5, 1]),
        ("1,0", [100, 79]),
        ("GPU-bb", [100, 79]),
        ("MIG-ddd", [23, 9]),
        ("2", [23, 9]),
    ],
)
def test_the_batch_follows_the_chosen_card_and_the_workload(gpu, monkeypatch, chosen, batches):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    device, images = gpu(), 100 * 79 * 23 * 9
    assert [device.batch_size(None, images, held) for held in (0, 350_000_000)] == batches


@pytest.mark.parametrize(("capability", "precision"), [((8, 0), "bfloat16"), ((7, 5), "float32")])
def test_precision_suits_the_card(gpu, capability, precision):
    assert gpu(capability, cu12="9.29.0").precision("auto") == precision


def test_installs_that_cannot_work_stop_with_the_remedy(gpu, caplog):
    with pytest.raises(InputError, match="CUDA 12 build of PyTorch"):
        gpu(cu12="9.29.0", cu13="9.24.0")
    with pytest.raises(InputError, match=r"nvidia-cudnn-cu12<9\.11"):
        gpu((7, 0), cu12="9.29.0")
    assert gpu((7, 0), cu12="9.10.2").is_gpu
    assert gpu((12, 0), cu12="9.29.0").is_gpu and "newer than TensorFlow's kernels" in caplog.text


def test_an_unusable_gpu_is_reported_with_the_reason(driver, monkeypatch, caplog):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    monkeypatch.setattr(cards, "installed", lambda _: None)
    assert not runtime.start().is_gpu and 'pip install ".[gpu]"' in caplog.text
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert "no card 7" in cards.why_unused()


def test_a_driver_that_is_stuck_or_garbled(driver, monkeypatch):
    Path("nvidia-smi").write_bytes(NVIDIA_SMI.encode().replace(b"Small", b"Sm\xffll"))
    assert cards.cards()[0].free_mebibytes == 2000
    Path("nvidia-smi").write_text("#!/bin/sh\nexec sleep 30\n")
    monkeypatch.setattr(cards, "PATIENCE", 0.1)
    with pytest.raises(InputError, match="driver may be stuck"):
        cards.cards()


def test_any_gpu_error_is_one_line(gpu, danaa, monkeypatch):
    def fail():
        raise tf.errors.InternalError(None, None, "No DNN in stream executor.\n [[{{node x}}]]")

    gpu()
    monkeypatch.setattr(doctor, "agreement", fail)
    shown = danaa("doctor").refused("No DNN in stream executor", "--GPU_ID -1")
    assert "Card 1: Large, 80000 MiB free" in shown.out


def test_the_doctor_checks_an_attack(danaa, monkeypatch):
    assert "as it should" in danaa("doctor").ok().out
    monkeypatch.setattr(doctor, "_attacked", lambda place, xla: np.arange(10) * xla)
    assert danaa("doctor").status == 1


def test_the_batch_halves_when_memory_runs_out(attack, monkeypatch):
    attack("--batch_size", 2, "--output_dir", "whole").ok()
    run = Programs.__call__

    def with_little_memory(self, pixels, *others):
        if len(pixels) > 2:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return run(self, pixels, *others)

    monkeypatch.setattr(Programs, "__call__", with_little_memory)
    assert "going on with 2" in attack("--batch_size", 7).ok().err
    assert pngs("adv") == pngs("whole")


def test_a_batch_that_cannot_fit_is_refused_at_once(attack, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 10**8)
    attack("--batch_size", 4096).refused("out of memory with --batch_size 4096")


def test_what_xla_cannot_compile_runs_without_it():
    def enlarged(images):
        return [tf.image.resize(images, (8, 8), "bicubic")]

    images = np.random.default_rng(0).random((1, 4, 4, 3), np.float32)
    with pytest.warns(XlaWarning):
        assert np.array_equal(Program(enlarged, xla=True)(images), enlarged(images))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "150000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": 2 * 10**9,
            },
        ),
        (
            "2:cpu,cpuacct:/job\n1:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": 150000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2 * 10**9,
            },
        ),
    ],
)
def test_a_cgroups_limits(monkeypatch, membership, files):
    for name, value in files.items():
        write_lines(f"groups/{name}", [value])
    monkeypatch.setattr(limits, "CGROUPS", Path("groups"))
    monkeypatch.setattr(limits, "MEMBERSHIP", write_lines(Path("membership"), [membership]))
    monkeypatch.setattr(limits, "visible_cores", lambda: 64)
    assert (limits.cores(), limits.memory()) == (2, 2 * 10**9)
    assert runtime._cpu(False).batch_size(None, 1000, 100_000_000) == 2


def test_a_large_machine_has_a_lane_for_each_four_cores(monkeypatch):
    monkeypatch.setattr(runtime, "cores", lambda: 32)
    monkeypatch.setattr(limits, "memory", lambda: 64 * 10**9)
    device = runtime._cpu(False)
    assert (device.lanes, device.batch_size(None, 4000, 70_000_000)) == (8, 5)


def in_a_shell(before):
    code = "from danaa import runtime; runtime.start()"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    command = ["bash", "-c", f'{before} "$0" -c "$1"', sys.executable, code]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_too_few_addresses_are_refused_before_tensorflow_aborts():
    assert "`ulimit -v` allows 2.9 GiB" in in_a_shell("ulimit -v 3000000;").stderr


@pytest.mark.slow
def test_tensorflows_log_can_be_seen():
    quiet, loud = map(in_a_shell, ["", "TF_CPP_MIN_LOG_LEVEL=0 TF_ENABLE_ONEDNN_OPTS=1"])
    assert (quiet.returncode, quiet.stderr) == (0, "") and "oneDNN" in loud.stderr


@pytest.mark.parametrize(
    ("flags", "is_usual_work", "given", "inside"),
    [
        ("avx avx2", True, None, "1"),
        ("avx avx2", False, None, "0"),
        ("avx avx2 avx512f", False, None, "1"),
        ("avx avx2", True, "0", "0"),
        ("avx", True, None, None),
    ],
)
def test_onednn_is_chosen_for_the_import_alone(monkeypatch, flags, is_usual_work, given, inside):
    monkeypatch.setattr(processor, "_facts", lambda: f"flags : {flags}")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    if given:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", given)
    with processor.onednn_chosen(is_usual_work):
        assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == inside
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == given


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 extension")
def test_without_avx512_no_convolution_falls_to_the_reference_kernel(dataset, monkeypatch):
    settings = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1", "TF_ENABLE_ONEDNN_OPTS": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    one = "--input_dir", dataset, "--limit", 1, "--batch_size", 1
    for command in (
        ["attack", *QUICK, *one, "--output_dir", "adv"],
        ["verify", "--adv_path", "adv", "--models", "tiny", "--report", "page.html"],
        ["audit", "tiny", *one, "--sources", "none"],
    ):
        log = subprocess.run(**tiny_process(*command), capture_output=True, text=True, check=True)
        kernels = set(re.findall("exec,cpu,convolution,([^,]+),forward", log.stdout))
        assert kernels and not any(each.startswith("ref") for each in kernels), command


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 extension")
def test_without_avx512_bfloat16_and_users_code_do_without_onednn(dataset, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    flags = "--input_dir", dataset, "--limit", 1, "--precision", "bfloat16", "--output_dir", "adv"
    subprocess.run(**tiny_process("attack", *QUICK, *flags), check=True)
    assert len(pngs("adv")) == 1
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    assert Worker("own", os.getenv, "TF_ENABLE_ONEDNN_OPTS").call("strip") == "0"

"""The modules of pytorch_cases.py as networks, against PyTorch's own results."""

import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from danaa.attacks.graphs import Program
from danaa.nets.fast.rewrites import rewritten
from danaa.nets.imported.exported import FORMAT_VERSION, Exported
from danaa.nets.imported.network import ImportedNetwork, check
from danaa.nets.interface import Layer, NetworkError

from benchmarks.import_families import USUAL
from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

OPS = """
conv_strided conv_dilated conv_grouped conv_depthwise conv_same conv_reflected conv_1d max_pool
avg_pool avg_pool_inside avg_pool_divisor adaptive_pool resize pad norms lone_batch_norm
shared_conv branches activations arithmetic reductions shapes patches einsum attention_causal
attention_masked detached slice_in_place slice_assigned unused_unhandled conv_transposed
"""
MODELS = ["resnet", "vit", "layouts", "grey"]
EVERY_CASE = [*OPS.split(), *MODELS, "no_layers"]


def slow_but_for(names, quick):
    return [name if name == quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    subprocess.run([sys.executable, "-m", "tests.nets.pytorch_cases", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture
def load(folder):
    def exported_and_seen(name):
        refusal = folder / f"{name}.refusal"
        assert not refusal.exists(), refusal.read_text()
        exported = Exported.load(folder / name)
        return exported, dict(np.load(folder / f"{name}.npz"))

    return exported_and_seen


def error(ours, theirs):
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours.astype("f") - theirs) / np.linalg.norm(theirs)


def logits_and_gradient(network, xla=False):
    def run(images):
        (logits,) = network.outputs(images, [network.logits])
        return [logits, *tf.gradients(logits[:, 1], images)]

    return Program(run, xla)


@pytest.mark.parametrize("name", EVERY_CASE)
def test_logits_and_gradient_are_pytorchs(load, name, monkeypatch):
    exported, seen = load(name)
    # With bfloat16's rewrites too, but in float32, where rounding cannot hide a fault.
    monkeypatch.setattr(
        "danaa.nets.blueprint.rewritten",
        lambda ops, outputs, _, for_xla: rewritten(ops, outputs, "bfloat16", for_xla),
    )
    logits, gradient = logits_and_gradient(ImportedNetwork(exported))(seen["images"])
    assert error(logits, seen["logits"]) < 1e-5
    assert error(gradient, seen["gradient"]) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_CASE)
def test_xla_compiles_it(load, name):
    exported, seen = load(name)
    logits, gradient = logits_and_gradient(ImportedNetwork(exported, for_xla=True), True)(
        seen["images"]
    )
    assert error(logits, seen["logits"]) < 1e-5
    assert error(gradient, seen["gradient"]) < 1e-4


@pytest.mark.parametrize("name", slow_but_for(EVERY_CASE, "resnet"))
def test_bfloat16_is_near(load, name):
    exported, seen = load(name)
    logits, gradient = logits_and_gradient(ImportedNetwork(exported, "bfloat16"))(seen["images"])
    assert (logits.dtype, gradient.dtype) == (tf.bfloat16.as_numpy_dtype, np.float32)
    assert error(logits, seen["logits"]) < 0.05
    assert error(gradient, seen["gradient"]) < 0.3  # rounding moves maxima and kinks


@pytest.mark.parametrize(
    "name",
    slow_but_for([*MODELS, "branches", "shapes", "slice_in_place", "shared_conv"], "layouts"),
)
def test_layers_and_their_gradients_are_what_hooks_see(load, name):
    exported, seen = load(name)
    network = ImportedNetwork(exported)

    def run(images):
        logits, *layers = network.outputs(images, [network.logits, *network.layers])
        return [*layers, *map(tf.convert_to_tensor, tf.gradients(logits[:, 1], layers))]

    names = [(kind, path) for kind in ("value", "gradient") for path in network.layers]
    for (kind, path), ours in zip(names, Program(run)(seen["images"]), strict=True):
        assert ours.shape == (1, *network.layers[path].shape)
        theirs = seen[f"{kind} {path}"].transpose(exported.endpoints[path].order)
        assert error(ours, theirs) < 1e-4, (kind, path)


def test_a_transformers_activations_include_its_attention(load):
    tokens, hidden, scores = 15 * 8, 15 * 16, 2 * 15 * 15
    norms, gelu, products = 2 * 2 * tokens, 3 * hidden, 3 * tokens + scores
    in_a_block = norms + gelu + scores + products
    assert ImportedNetwork(load("vit")[0]).activation_bytes == 4 * (tokens + 4 * in_a_block)


def test_a_layout_is_found_from_where_the_values_come_from(load):
    endpoints = load("layouts")[0].endpoints
    assert {path: (each.order, each.layer.grid) for path, each in endpoints.items()} == {
        "first": ((0, 2, 3, 1), (6, 6)),
        "last": ((0, 1, 2, 3), (6, 6)),
        "dense": ((0, 1, 2, 3), (6, 6)),
        "tokens": ((0, 1, 2), (6, 6)),
        "by_channel": ((0, 2, 1), (6, 6)),
        "by_token": ((1, 0, 2), (6, 6)),
        "back": ((0, 1, 2, 3), (6, 6)),
        "rolled": ((0, 1, 2, 3), None),
        "unrolled": ((0, 1, 2, 3), (6, 6)),
        "transposed": ((0, 1, 2, 3), None),
        "by_column": ((0, 1, 2), None),
        "shuffled": ((0, 1, 2), None),
        "flat": ((0, 1), None),
        "head": ((0, 1), None),
    }


def test_images_need_not_be_square_or_in_colour(load):
    vit, resnet, grey = (ImportedNetwork(load(name)[0]) for name in ("vit", "resnet", "grey"))
    assert vit.layers["blocks.2"] == Layer((15, 8), (3, 4))
    assert resnet.layers["layer1"] == Layer((6, 8, 32), (6, 8))
    assert (grey.input_shape, grey.classes) == ((5, 8, 1), 2)


def test_default_layers(load):
    defaults = [load(name)[0].default_layer for name in ("resnet", "vit", "grey", "no_layers")]
    assert defaults == ["layer1", "blocks.0", "1", None]


@pytest.mark.parametrize("path", ["layer1.0.conv1", "layer1.0.relu", "layer3"])
def test_folded_reused_and_unknown_modules_are_no_layers(load, path):
    network = ImportedNetwork(load("resnet")[0])
    assert network.resolve(" layer1.0.bn1") == "layer1.0.bn1"
    with pytest.raises(NetworkError, match=f"no layer '{path}'.*nearest: layer"):
        network.resolve(path)


def test_it_stops_at_the_layer_with_batch_norm_folded_and_no_transposes(load):
    network = ImportedNetwork(load("resnet")[0])
    features = tf.function(lambda images: network.outputs(images, ["layer1"]), autograph=False)
    traced = features.get_concrete_function(tf.TensorSpec([4, *network.input_shape]))
    types = [op.type for op in traced.graph.get_operations()]
    assert traced.outputs[0].shape == (4, 6, 8, 32)
    assert (types.count("Conv2D"), types.count("Mul"), types.count("Transpose")) == (6, 1, 0)
    assert len(traced.variables) == 2 * 6 + 2


@pytest.mark.parametrize("name", slow_but_for(["resnet", "vit"], "resnet"))
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_batches_can_run_at_once(load, name, dtype):
    network = ImportedNetwork(load(name)[0], dtype)
    program = logits_and_gradient(network)
    batches = np.random.default_rng(0).uniform(-1, 1, (60, 5, *network.input_shape)).astype("f")
    alone = [program(batch)[1] for batch in batches]
    with ThreadPoolExecutor(4) as threads:
        together = [gradient for _, gradient in threads.map(program, batches)]
    assert np.array_equal(alone, together)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "tuple", "dict", "named"])
def test_the_logits_are_found_in_the_output(load, name):
    exported, seen = load(name)
    assert check(exported).same_signs > 0.99
    assert (
        error(logits_and_gradient(ImportedNetwork(exported))(seen["images"])[0], seen["logits"])
        < 1e-5
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unknown_op", "aten.cumsum; aten.sort"),
        ("max_pool_dilated", "aten.max_pool2d with dilation"),
        ("rounded_division", "aten.div with rounding_mode"),
        ("training_dropout", "aten.dropout draws random numbers"),
        ("batch_statistics", "aten.batch_norm with the batch's own statistics"),
        ("stale_view", "aten.relu_ on memory that another tensor shares"),
        ("branching", "aten.is_nonzero, which hands the images' values to Python"),
        ("through_numpy", "Tensor.numpy"),
        ("batch_size", "div changes with the batch's size"),
        ("images_paired", "pairs each image with the others of its batch"),
        ("half_precision", "aten.to giving torch.float16"),
        ("dynamic_kernel", "a convolution by a kernel that depends on the images"),
        ("wrong_size", "fails on 13x18x3 images"),
        ("no_logits", "must return logits"),
        ("no_scores", "returns shape (2, 5, 5)"),
    ],
)
def test_refusals_name_their_cause(folder, name, words):
    assert words in (folder / f"{name}.refusal").read_text()


def test_the_check_catches_what_the_recording_cannot_see(load):
    with pytest.raises(NetworkError, match="gradient differs"):
        check(load("wrong_gradient")[0])


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_the_check_catches_other_logits(load, factor):
    exported = load("grey")[0]
    probe = replace(exported.probe, logits=exported.probe.logits * factor)
    with pytest.raises(NetworkError, match="logits differ"):
        check(replace(exported, probe=probe))


@pytest.mark.parametrize("file", ["outline.json", "constants.safetensors", "probe.safetensors"])
def test_a_cut_or_missing_file_is_refused(load, tmp_path, file):
    load("grey")[0].save(tmp_path)
    path = tmp_path / file
    for damage in (lambda: path.write_bytes(path.read_bytes()[:-9]), path.unlink):
        damage()
        with pytest.raises(NetworkError, match="not a readable export"):
            Exported.load(tmp_path)


def test_another_version_is_refused(folder, monkeypatch):
    monkeypatch.setattr("danaa.nets.imported.exported.FORMAT_VERSION", FORMAT_VERSION + 1)
    with pytest.raises(NetworkError, match=f"it has version {FORMAT_VERSION}"):
        Exported.load(folder / "grey")


@pytest.mark.slow
@pytest.mark.parametrize("onednn", ["0", "1"])
def test_a_fresh_process_runs_every_case_without_pytorch_or_a_fused_sum(folder, onednn):
    script = (
        "import pathlib, sys, danaa\n"
        "from danaa.nets.imported.exported import Exported\n"
        "assert 'tensorflow' not in sys.modules\n"
        "from danaa.nets.imported.network import check\n"
        "for path in sys.argv[1:]:\n"
        "    check(Exported.load(pathlib.Path(path)))\n"
        "assert 'torch' not in sys.modules\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *(folder / name for name in EVERY_CASE)],
        cwd=ROOT,
        env=os.environ | {"ONEDNN_VERBOSE": "1", "TF_ENABLE_ONEDNN_OPTS": onednn},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    sums = [line for line in done.stdout.splitlines() if "post-ops:sum" in line]
    # With its oneDNN ops off, TensorFlow still accumulates blocks of a product in oneDNN's sgemm.
    assert [line for line in sums if onednn == "1" or ",gemm_api," not in line] == []


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="needs timm")
def test_the_twelve_usual_families_agree_with_pytorch():
    command = [sys.executable, "-m", "benchmarks.import_families", *USUAL.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:]]
    assert [row[-1] for row in rows] == ["passes"] * 12
    defaults = {row[0]: row[-2] for row in rows}
    assert defaults["resnet50"] == "layer2 (28, 28)"
    assert defaults["vit_tiny_patch16_224"] == "blocks.3 (14, 14)"

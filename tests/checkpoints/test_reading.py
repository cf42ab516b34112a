import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from danaa.checkpoints.catalogue import MODELS, CheckpointError, find_model
from danaa.checkpoints.reading import Checkpoint, fingerprint, read_weights
from danaa.checkpoints.store import Store
from danaa.nets.architectures import ARCHITECTURES
from danaa.nets.slim_network import trace

from tests.conftest import shared
from tests.tiny import ARCHITECTURE, TINY_MODELS, weights_of, write_checkpoint

pytestmark = pytest.mark.usefixtures("tiny_models")
WEIGHTS = weights_of(ARCHITECTURE, "other")
KERNEL = "Tiny/Conv2d_3a_1x1/weights"


def load(path, name="adv_tiny", store=None):
    model = MODELS[name]
    location = (store or Store()).locate(model, path and Path(path))
    return read_weights(location, model, trace(ARCHITECTURES[model.architecture]).variables)


def same(found):
    return found.keys() == WEIGHTS.keys() and all(
        np.array_equal(found[name], WEIGHTS[name]) for name in WEIGHTS
    )


@pytest.mark.parametrize(
    ("version", "given"),
    [
        (1, "w/m.ckpt"),
        (1, "w"),
        (2, "w/m.ckpt"),
        (2, "w/m.ckpt.index"),
        (2, "w/m.ckpt.data-00000-of-00001"),
        (2, "w/m.ckpt.meta"),
        (2, "w"),
        (1, "m.tar.gz"),
        (2, "m.tar.gz"),
    ],
)
def test_every_way_to_name_a_checkpoint(version, given):
    write_checkpoint(Path("w/m.ckpt"), WEIGHTS, version)
    with tarfile.open("m.tar.gz", "w:gz") as archive:
        archive.add("w")
    assert same(load(given))


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_whose_name_looks_like_a_pattern(version):
    write_checkpoint(Path("plain/m.ckpt"), WEIGHTS, version)
    Path("plain").rename("run [1] *")
    assert same(load("run [1] */m.ckpt"))


@pytest.mark.parametrize("scope", ["AdvTiny", "Tiny", "MyOwnName"])
def test_renamed_scopes_and_extra_keys(scope):
    extra = {
        "Tiny/AuxLogits/Conv2d_1b_1x1/weights": np.ones(3, "f"),
        f"{KERNEL}/ExponentialMovingAverage": np.ones(3, "f"),
    }
    assert same(load(write_checkpoint(Path("adv_tiny_rename.ckpt"), WEIGHTS | extra, 2, scope)))


@pytest.mark.parametrize(
    "place",
    [
        "given/adv_tiny.ckpt",
        "checkpoints/adv_tiny_rename.ckpt",
        "models_tf/adv_tiny/adv_tiny.ckpt",
        "../../cache/adv_tiny_2027_01_01.ckpt",
    ],
)
def test_the_places_looked_in(place):
    shutil.rmtree("checkpoints")
    Path("given").mkdir()
    write_checkpoint(Path(place), WEIGHTS, 2)
    assert same(load(None, store=Store(Path("given"))))


def test_two_checkpoints_of_one_architecture_keep_their_own_weights():
    assert fingerprint(load(None, "tiny")) == fingerprint(weights_of(ARCHITECTURE))
    assert fingerprint(load(None, "adv_tiny")) == fingerprint(weights_of(ARCHITECTURE, "adv"))
    assert fingerprint(load(None, "tiny")) != fingerprint(load(None, "adv_tiny"))


def test_a_gamma_in_the_file_is_read():
    gamma = {"Tiny/Conv2d_3a_1x1/BatchNorm/gamma": np.full(32, 2, "f")}
    assert gamma.keys() <= load(write_checkpoint(Path("m.ckpt"), WEIGHTS | gamma)).keys()


@pytest.mark.parametrize(
    ("weights", "scope", "file", "message"),
    [
        (
            {name: value for name, value in WEIGHTS.items() if name != KERNEL},
            None,
            "m",
            f"lacks 1 .* {KERNEL}",
        ),
        (
            WEIGHTS | {KERNEL: np.zeros((1, 1, 2, 2), "f")},
            None,
            "m",
            rf"{KERNEL} has shape \(1, 1, 2, 2\)",
        ),
        (WEIGHTS | {KERNEL: WEIGHTS[KERNEL] * np.nan}, None, "m", "NaN"),
        ({"vgg_16/conv1/weights": np.ones(3, "f")}, None, "m", r"another architecture \(vgg_16\)"),
        (WEIGHTS, "InceptionV4", "m", "another architecture"),
        (WEIGHTS, "AdvTiny", "m", "another model: its scope AdvTiny names adv_tiny"),
        (WEIGHTS, None, "adv_tiny", "file name of adv_tiny"),
    ],
)
def test_weights_that_are_not_the_models(weights, scope, file, message):
    with pytest.raises(CheckpointError, match=message):
        load(write_checkpoint(Path(f"{file}.ckpt"), weights, 2, scope), "tiny")


def test_a_deeper_resnet_under_another_scope_is_not_taken_for_resnet_50():
    shapes = trace(ARCHITECTURES["resnet_v2_101"]).variables
    path = write_checkpoint(Path("m.ckpt"), dict.fromkeys(shapes, np.zeros(1, "f")), 2, "backbone")
    with pytest.raises(CheckpointError, match="another architecture"):
        load(path, "resnet_v2_50")


@pytest.mark.parametrize(("version", "part"), [(1, ""), (2, ".index"), (2, ".data-00000-of-00001")])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut off"),
        (lambda _: b"", "cut off"),
        (
            lambda content: (
                content[:200] + bytes(~byte & 255 for byte in content[200:208]) + content[208:]
            ),
            "damaged",
        ),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda _: b"\n<!DOCTYPE html><html>", "HTML"),
    ],
)
def test_damaged_files(version, part, spoil, message):
    write_checkpoint(Path("m.ckpt"), WEIGHTS, version)
    file = Path(f"m.ckpt{part}")
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(CheckpointError, match=message):
        load("m.ckpt")


@pytest.mark.parametrize("part", [".index", ".data-00000-of-00001"])
def test_half_of_a_v2_checkpoint_is_named(part):
    Path(f"checkpoints/adv_tiny.ckpt{part}").unlink()
    with pytest.raises(CheckpointError, match=f"{part} is missing"):
        load(None)


def test_unclear_paths():
    with pytest.raises(CheckpointError, match="no checkpoint at"):
        load("nothing.ckpt")
    for name in "ab":
        write_checkpoint(Path(f"w/{name}.ckpt"), WEIGHTS)
    with pytest.raises(CheckpointError, match="several checkpoints"):
        load("w")
    with pytest.raises(CheckpointError, match="not a folder"):
        Store(Path("nowhere"))


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("adv_inception_v3_rename", "adv_inception_v3"),
        ("ens4_adv_inception_v3", "ens4_adv_inception_v3"),
    ],
)
def test_the_real_index_files_resolve(file, model):
    checkpoint = Checkpoint(shared("reference/checkpoints") / f"{file}.ckpt")
    variables = trace(ARCHITECTURES["inception_v3"]).variables
    checkpoint.refuse_other_model(MODELS[model], variables)
    assert checkpoint.keys(variables, "inception_v3").keys() == variables.keys()
    with pytest.raises(CheckpointError):
        checkpoint.refuse_other_model(MODELS["ens3_adv_inception_v3"], variables)


def test_model_names():
    assert len(MODELS) - len(TINY_MODELS) == 11
    assert find_model("incres-v2-adv-3").name == "ens_adv_inception_resnet_v2"
    with pytest.raises(CheckpointError, match="nearest: inception_v4"):
        find_model("inception_v44")

import hashlib
import io
import os
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from danaa.checkpoints import archives
from danaa.checkpoints.catalogue import MODELS, CheckpointError
from danaa.checkpoints.hub import read_port
from danaa.checkpoints.reading import fingerprint, read_weights
from danaa.checkpoints.store import Store
from danaa.nets.slim_network import trace

from danaa.inputs import nips2017
from tests.tiny import ARCHITECTURE, TINY_MODELS, weights_of, write_checkpoint

MODEL = TINY_MODELS["tiny"]


def publish(folder, version=1, member=None):
    write_checkpoint(Path("packed/tiny.ckpt"), weights_of(ARCHITECTURE), version)
    Path("packed/train.graph").write_text("unused")
    folder.mkdir(exist_ok=True)
    path = folder / f"{MODEL.archive}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for file in Path("packed").iterdir():
            archive.add(file, file.name)
        if member:
            archive.addfile(member, io.BytesIO())
    return path


def cached_files():
    return [path for path in archives.cache_dir().rglob("*") if path.is_file()]


@pytest.mark.parametrize("version", [1, 2])
def test_an_archive_is_downloaded_once_with_a_bar(mirror, version, capsys):
    archive = publish(mirror, version)
    model = replace(
        MODEL, sha256=hashlib.sha256(archive.read_bytes()).hexdigest() if version == 1 else None
    )
    location = Store().locate(model)
    assert "%|" in capsys.readouterr().err
    assert location.origin == "official"
    assert fingerprint(read_weights(location, model, trace(ARCHITECTURE).variables)) == fingerprint(
        weights_of(ARCHITECTURE)
    )
    archive.unlink()
    assert Store().locate(model) == location


def refused(message, model=MODEL):
    with pytest.raises(CheckpointError, match=message):
        Store().locate(model)
    assert not cached_files()


def test_a_missing_archive():
    refused(r"could not download .*404.* put tiny_2027_01_01.tar.gz in ./checkpoints")


def test_a_wrong_hash(mirror):
    publish(mirror)
    refused("wrong SHA-256", replace(MODEL, sha256="0" * 64))


def test_a_download_that_breaks_off(mirror, monkeypatch):
    publish(mirror / "breaks")
    monkeypatch.setenv("DANAA_MIRROR", os.environ["DANAA_MIRROR"] + "/breaks")
    refused("could not download")


@pytest.mark.parametrize("fault", ["breaks_once", "no_length"])
def test_a_download_outlives_a_fault_of_the_server(mirror, monkeypatch, capsys, fault):
    publish(mirror / fault)
    monkeypatch.setenv("DANAA_MIRROR", f"{os.environ['DANAA_MIRROR']}/{fault}")
    assert Store().locate(MODEL).origin == "official"
    assert f"{MODEL.archive}.tar.gz: " in capsys.readouterr().err


def test_the_size_limit_holds_when_no_length_is_announced(mirror, monkeypatch):
    publish(mirror / "no_length")
    monkeypatch.setenv("DANAA_MIRROR", f"{os.environ['DANAA_MIRROR']}/no_length")
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1000)
    refused("http://.* over the limit")


@pytest.mark.parametrize("spelling", [str, Path.as_uri])
def test_a_mirror_can_be_a_folder(mirror, monkeypatch, spelling):
    monkeypatch.setenv("DANAA_MIRROR", spelling(mirror))
    refused("there is no file")
    archive = publish(mirror)
    assert Store().locate(MODEL).origin == "official" and archive.exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-4], "cut off"),
        (lambda data: data[:5000], "cut off"),
        (lambda _: b"<html>", "HTML"),
    ],
)
def test_a_bad_archive_with_no_known_hash(mirror, spoil, message):
    archive = publish(mirror)
    archive.write_bytes(spoil(archive.read_bytes()))
    refused(message)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../../../out.ckpt", tarfile.REGTYPE),
        ("{}/out.ckpt", tarfile.REGTYPE),
        ("out.ckpt", tarfile.SYMTYPE),
    ],
)
def test_a_member_that_points_outside(mirror, tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(tmp_path))
    member.type, member.linkname = kind, ".."
    publish(mirror, member=member)
    refused("points outside")
    assert not list(tmp_path.rglob("out.ckpt"))


def test_the_size_limit_holds_for_the_download_too(mirror, monkeypatch):
    publish(mirror)
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1000)
    refused("over the limit")


def test_insisting_on_one_kind_of_weights(tiny_models):
    with pytest.raises(CheckpointError, match="inception_v3 has no hub port"):
        Store(weights="hub").locate(MODELS["inception_v3"])
    with pytest.raises(CheckpointError, match="rules out"):
        Store(weights="hub").locate(MODEL, tiny_models / "tiny.ckpt")
    with pytest.raises(
        CheckpointError, match=r"could not download http://127.*inception_v4_2016_09_09"
    ):
        Store(weights="official").locate(MODELS["inception_v4"])
    with pytest.raises(CheckpointError, match=r"could not download timm/inception_v4"):
        Store().locate(MODELS["inception_v4"])


def test_a_port_with_the_wrong_hash():
    Path("model.safetensors").write_bytes(b"other")
    with pytest.raises(CheckpointError, match="wrong SHA-256"):
        read_port(Path("model.safetensors"), MODELS["inception_v4"].port, {})


@pytest.mark.parametrize("tampered", [False, True])
def test_fetching_the_nips_set_checks_its_contents(mirror, monkeypatch, danaa, tampered):
    monkeypatch.setattr(nips2017, "IMAGES", 2)
    monkeypatch.setattr(nips2017, "_JOINED_SHA256", {2: hashlib.sha256(b"onetwo").hexdigest()})
    monkeypatch.setattr(nips2017, "_LABELS_SHA256", hashlib.sha256(b"5\n6\n").hexdigest())
    contents = {
        "dataset/images/1.png": "one",
        "dataset/images/2.png": "too" if tampered else "two",
        "labels.txt": "5\n6\n",
        "code.py": "",
    }
    with zipfile.ZipFile(mirror / f"{nips2017._COMMIT}.zip", "w") as archive:
        for name, content in contents.items():
            archive.writestr(f"DANAA-commit/{name}", content)
    outcome = danaa("fetch", "nips2017")
    if tampered:
        outcome.refused("wrong SHA-256")
    else:
        assert str(nips2017.input_folder("nips2017")) in outcome.ok().out
    assert sorted(path.name for path in cached_files()) == (
        [] if tampered else ["1.png", "2.png", "labels.txt"]
    )

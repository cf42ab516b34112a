import csv
import functools
import http.server
import json
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import huggingface_hub.constants
import numpy as np
import pytest
from danaa.checkpoints.catalogue import MODELS
from danaa.nets.architectures import ARCHITECTURES
from hypothesis import settings
from PIL import Image

from danaa import processor, runtime
from danaa.cli.main import main

from . import tiny

runtime.tensorflow()
# Commands in other processes then round as this one does.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(processor.uses_onednn()))
# A mirror's users may set years here, and the hub's client overflows on more than 24 days.
huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(
    huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, 86400
)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
QUICK = ["--model_name", "tiny", "--ens", "2", "--num_iter", "2", "--precision", "float32"]


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}, which may not be redistributed")
    return SHARED / name


class _Handler(http.server.SimpleHTTPRequestHandler):
    served: ClassVar[set[str]] = set()

    def send_header(self, keyword, value):
        if keyword != "Content-Length" or "/no_length/" not in self.path:
            super().send_header(keyword, value)

    def copyfile(self, source, outputfile):
        content, is_first = source.read(), self.path not in self.served
        self.served.add(self.path)
        breaks = "/breaks/" in self.path or ("/breaks_once/" in self.path and is_first)
        outputfile.write(content[: len(content) // 2] if breaks else content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A folder served on loopback. The names of its subfolders choose the server's faults."""
    root = tmp_path_factory.mktemp("served")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(_Handler, directory=root)
    ) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield root, f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.fixture(autouse=True)
def mirror(request, server, tmp_path, monkeypatch):
    """Every test has its own folder and cache, and downloads only from this loopback folder."""
    root, address = server
    (root / tmp_path.name).mkdir()
    (tmp_path / "a" / "work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "work")
    monkeypatch.setenv("DANAA_MIRROR", f"{address}/{tmp_path.name}")
    monkeypatch.setenv("DANAA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("danaa.checkpoints.downloads.PAUSES", (0, 0))
    if not request.node.get_closest_marker("real"):
        for name, value in (("HF_HUB_OFFLINE", "1"), ("HF_HUB_CACHE", str(tmp_path / "hub"))):
            monkeypatch.setenv(name, value)
            monkeypatch.setattr(huggingface_hub.constants, name, value)
    return root / tmp_path.name


@pytest.fixture
def tiny_models(monkeypatch):
    """`tiny` as a V1 file and `adv_tiny` as a V2 prefix, in ./checkpoints."""
    monkeypatch.setitem(ARCHITECTURES, "tiny", tiny.ARCHITECTURE)
    for name, model in tiny.TINY_MODELS.items():
        monkeypatch.setitem(MODELS, name, model)
    folder = Path("checkpoints").absolute()
    tiny.write_checkpoint(folder / "tiny.ckpt", tiny.weights_of(tiny.ARCHITECTURE))
    tiny.write_checkpoint(folder / "adv_tiny.ckpt", tiny.weights_of(tiny.ARCHITECTURE, "adv"), 2)
    return folder


def tiny_labels(pixels, variant=""):
    return tiny.logits_with(tiny.weights_of(tiny.ARCHITECTURE, variant))(pixels).argmax(1)


@pytest.fixture(scope="session")
def pictures():
    """Seven pictures, and the tiny model's labels for them."""
    pixels = np.stack([tiny.picture(seed) for seed in range(7)])
    labels = tiny_labels(pixels)
    assert len(set(labels)) >= 4
    return pixels, labels


@pytest.fixture(scope="session")
def varied():
    """Sixteen pictures, each of another class for the tiny model, and their labels."""
    pixels = np.stack([tiny.picture(seed) for seed in range(120)])
    labels = tiny_labels(pixels)
    firsts = np.sort(np.unique(labels, return_index=True)[1])[:16]
    assert len(firsts) == 16
    return pixels[firsts], labels[firsts]


@pytest.fixture
def dataset(tiny_models, pictures):
    """data/images/1.png to 7.png, and data/labels.txt."""
    folder = Path("data/images")
    folder.mkdir(parents=True)
    for number, pixels in enumerate(pictures[0], 1):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    Path("data/labels.txt").write_text("".join(f"{label}\n" for label in pictures[1]))
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def refused(self, *words):
        last = self.err.strip().splitlines()[-1]
        assert self.status in (1, 2) and last.startswith("error: "), self.err
        assert "Traceback" not in self.err
        for word in words:
            assert word in last
        return self


@pytest.fixture
def danaa(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def attack(danaa, dataset):
    return lambda *flags: danaa(
        "attack", *QUICK, "--input_dir", dataset, "--output_dir", "adv", *flags
    )


@pytest.fixture
def verify(danaa):
    return lambda *flags: danaa("verify", "--adv_path", "adv", *flags)


@pytest.fixture
def reproduce(danaa, dataset):
    usual = ["--sources", "tiny", "--models", "tiny,adv_tiny", "--ens", 2, "--num_iter", 2]
    usual += ["--input_dir", dataset, "--output_dir", "out"]
    return lambda *flags: danaa("reproduce", *usual, *flags)


def save(pixels, path, change=0):
    """Each value is moved by `change` grey levels, as far as 8 bits allow."""
    signs = np.random.default_rng(0).choice([-1, 1], np.shape(pixels))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels + change * signs).clip(0, 255).astype(np.uint8)).save(path)


def write_lines(path, lines, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding=encoding)
    return path


def only_run(folder="adv"):
    (run,) = read_json(f"{folder}/results.json")["runs"]
    return run


def tiny_process(*arguments):
    """Keyword arguments for `subprocess`, to run a command that knows the tiny models."""
    command = [sys.executable, "-m", "tests.tiny", *map(str, arguments)]
    return {"args": command, "env": os.environ | {"PYTHONPATH": str(ROOT)}}


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def pixels_of(path):
    return np.asarray(Image.open(path)).astype(int)


def pngs(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*.png")
    }

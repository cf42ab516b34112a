"""The two timm ports on Hugging Face: fetching them, and giving their tensors slim's names."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .catalogue import CheckpointError, HubPort
from .files import sha256_of

_FILE = "model.safetensors"
_BACKGROUND_BIAS = -30  # the ports drop class 0; this puts it back, never to be predicted
_PORT_NAMES = {
    "weights": "conv.weight",
    "BatchNorm/beta": "bn.bias",
    "BatchNorm/moving_mean": "bn.running_mean",
    "BatchNorm/moving_variance": "bn.running_var",
}


def cached_port(port: HubPort) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(port.repository, _FILE, revision=port.revision)
    return Path(path) if isinstance(path, str) else None


def _download(repository: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel("ERROR")
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # the HTTP library under the hub's client changes between releases
        raise CheckpointError(
            f"could not download {repository} from Hugging Face ({type(error).__name__}); "
            "check the network, set HF_ENDPOINT to a mirror, or use --weights official"
        ) from error


def can_be_fetched(repository: str) -> bool:
    try:
        return _download(repository).is_file()
    except CheckpointError:
        return False


def download_port(port: HubPort) -> Path:
    path = _download(port.repository, port.revision)
    if sha256_of(path) != port.sha256:
        path.resolve().unlink()
        path.unlink(missing_ok=True)
        raise CheckpointError(
            f"{port.repository} arrived with the wrong SHA-256, and was discarded"
        )
    return path


def _modules_in_order(port: HubPort, tensors: Mapping[str, np.ndarray]) -> list[str]:
    def position(module: str) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(3), module)
        return port.module_order.index(module.split(".")[0]), padded

    kernels = (name for name, tensor in tensors.items() if tensor.ndim > 1)
    return sorted((re.sub(r"(\.conv)?\.weight$", "", name) for name in kernels), key=position)


def read_port(path: Path, port: HubPort, variables: Mapping[str, object]) -> dict[str, np.ndarray]:
    """Pair the port's modules, in network order, with slim's layers, in creation order."""
    from safetensors.numpy import load_file

    if sha256_of(path) != port.sha256:
        raise CheckpointError(
            f"{path} is damaged, or is not {port.repository} (wrong SHA-256); delete it and retry"
        )
    tensors = load_file(path)
    layers = [name.removesuffix("/weights") for name in variables if name.endswith("/weights")]
    weights = {}
    for layer, module in zip(layers, _modules_in_order(port, tensors), strict=True):
        normalised = f"{layer}/biases" not in variables
        names = _PORT_NAMES if normalised else {"weights": "weight", "biases": "bias"}
        for kind, suffix in names.items():
            tensor = tensors[f"{module}.{suffix}"]
            weights[f"{layer}/{kind}"] = (
                tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
            )
    head = layers[-1]
    weights[f"{head}/weights"] = np.insert(weights[f"{head}/weights"], 0, 0, axis=1)
    weights[f"{head}/biases"] = np.insert(weights[f"{head}/biases"], 0, _BACKGROUND_BIAS)
    return weights

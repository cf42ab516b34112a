"""The six architectures. Importing this does not import TensorFlow."""

from dataclasses import dataclass

IMAGE_SIZE = 299
CLASSES = 1001  # class 0 is the background


@dataclass(frozen=True)
class Architecture:
    name: str
    definition: str  # "package.module:function", from (images, classes) to (logits, endpoints)
    default_layer: str
    batch_norm_epsilon: float = 1e-3
    batch_norm_gamma: bool = False


def _inception(name: str, default_layer: str) -> Architecture:
    return Architecture(name, f"{__package__}.{name}:{name}", default_layer)


def _resnet(name: str, last_unit_of_block2: int) -> Architecture:
    return Architecture(
        name,
        f"{__package__}.resnet_v2:{name}",
        f"{name}/block2/unit_{last_unit_of_block2}/bottleneck_v2/add",
        batch_norm_epsilon=1e-5,
        batch_norm_gamma=True,
    )


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        _inception("inception_v3", "InceptionV3/InceptionV3/Mixed_5b/concat"),
        _inception("inception_v4", "InceptionV4/InceptionV4/Mixed_5e/concat"),
        _inception("inception_resnet_v2", "InceptionResnetV2/InceptionResnetV2/Conv2d_4a_3x3/Relu"),
        _resnet("resnet_v2_50", 4),
        _resnet("resnet_v2_101", 4),
        _resnet("resnet_v2_152", 8),
    )
}

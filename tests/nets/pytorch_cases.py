"""Tiny PyTorch modules, exported in a process of their own, since TensorFlow must not share one.

python -m tests.nets.pytorch_cases FOLDER

For each case it writes NAME.refusal, or else the folder NAME and NAME.npz. The last holds
PyTorch's own results on fresh images: the output, and each module's result and gradient.
"""

import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import torch
from danaa.nets.imported.export import Classifier, export
from danaa.nets.interface import NetworkError
from torch import nn
from torch.nn import functional as F

import danaa  # noqa: F401  (lets `danaa.nets` resolve in a checkout)

SHAPE = 13, 18, 3
RANGE, MEAN, STD = (1, 5), (2.7, 3.0, 3.8), (1.0, 2.0, 4.0)
Output = namedtuple("Output", "hidden logits")


class Apply(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(x, *self.children(), *self.parameters(recurse=False))


def parameter(*shape):
    return nn.Parameter(torch.randn(shape))


def classifier(*parts):
    """Every value of the last part has weights of its own, so none can be misplaced unseen."""
    parts = [part if isinstance(part, nn.Module) else Apply(part) for part in parts]
    return nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), *parts, nn.Flatten(), nn.LazyLinear(5))


def ending(function):
    return Apply(lambda x, body: function(body(x)), body=classifier())


def changed(change):
    def run(x):
        x = x * 2
        change(x)
        return x

    return run


def filled(x):
    result = x.new_zeros(len(x), 9, 13, 18)
    result[:, 2:8] = x
    return result


def stale(x):
    x = x * 2
    view = x.flatten(2)
    x.relu_()
    return view


class Residual(nn.Module):
    def __init__(self, old, new, stride=1):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(old, new, 1, bias=False), nn.BatchNorm2d(new)
        self.conv2, self.bn2 = nn.Conv2d(new, new, 3, stride, 1), nn.BatchNorm2d(new)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut = nn.Conv2d(old, new, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        update = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        update += self.shortcut(x)
        return self.relu(update)


def resnet():
    def stage(old, new, stride):
        return nn.Sequential(Residual(old, new, stride), Residual(new, new))

    parts = {
        "stem": nn.Sequential(nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU()),
        "pool": nn.MaxPool2d(3, 2, 1),
        "layer1": stage(8, 32, 2),
        "layer2": stage(32, 96, 2),
        "head": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 5)),
    }
    return Apply(lambda x, *parts: nn.Sequential(*parts)(x), **parts)


class Vit(nn.Module):
    """With a class token and two registers."""

    def __init__(self):
        super().__init__()
        self.embed, self.first, self.positions = (
            nn.Conv2d(3, 8, 4, 4),
            parameter(1, 3, 8),
            parameter(15, 8),
        )
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(8, 2, 16, 0.1, "gelu", batch_first=True) for _ in range(4))
        )
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        tokens = torch.cat([self.first.expand(len(x), -1, -1), self.embed(x).flatten(2).mT], 1)
        return self.head(self.blocks(tokens + self.positions)[:, 0])


def layouts():
    """Six rows, columns and channels, so that no shape gives the layout away."""
    order = torch.randperm(36)
    parts = {
        "first": nn.Conv2d(3, 6, 2, 2),
        "last": Apply(lambda x: x.permute(0, 2, 3, 1)),
        "dense": nn.Linear(6, 6),
        "tokens": Apply(lambda x: x.flatten(1, 2)),
        "by_channel": Apply(lambda x: x.mT),
        "by_token": Apply(lambda x: x.permute(2, 0, 1)),
        "back": Apply(lambda x: x.transpose(0, 1).unflatten(1, (6, 6))),
        "rolled": Apply(lambda x: x.roll((2, 2), (1, 2))),
        "unrolled": Apply(lambda x: x.roll((-2, -2), (1, 2))),
        "transposed": Apply(lambda x: x.transpose(1, 2)),
        "by_column": Apply(lambda x: x.flatten(1, 2)),
        "shuffled": Apply(lambda x: x[:, order]),
        "windows": Apply(lambda x: x.reshape(-1, 9, 6)),
        "flat": Apply(lambda x: x.reshape(-1, 216)),
        "head": nn.Linear(216, 5),
    }
    return Apply(lambda x, *parts: nn.Sequential(*parts)(x), **parts)


def attention(**options):
    def run(x):
        tokens = x[..., :4]
        return F.scaled_dot_product_attention(tokens, tokens.tanh(), tokens.sin(), **options)

    return run


class WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient


def cases():
    middles = {
        "conv_strided": [nn.Conv2d(6, 4, 3, 2, 1), nn.Conv2d(4, 4, (1, 4), (2, 1), (1, 2))],
        "conv_dilated": [nn.Conv2d(6, 6, 3, 1, 2, 2), nn.Conv2d(6, 6, 3, 2, 1, (2, 3), groups=6)],
        "conv_grouped": [nn.Conv2d(6, 4, 3, groups=2), nn.BatchNorm2d(4)],
        "conv_depthwise": [
            nn.Conv2d(6, 12, 3, 2, 1, groups=6),
            nn.Conv2d(12, 12, 3, (1, 2), groups=12),
        ],
        "conv_same": [nn.Conv2d(6, 4, (2, 4), padding="same", dilation=(3, 1))],
        "conv_reflected": [nn.Conv2d(6, 4, 3, padding=2, padding_mode="reflect")],
        "conv_transposed": [
            nn.ConvTranspose2d(6, 4, (3, 2), (2, 3), (3, 0), (1, 2), groups=2, dilation=(1, 2))
        ],
        "conv_1d": [nn.Flatten(2), nn.Conv1d(6, 4, 3, 2, 1)],
        "max_pool": [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True), nn.MaxPool2d(3, 1, 1)],
        "avg_pool": [nn.AvgPool2d(3, 1, 1), nn.AvgPool2d(3, 2, 1, ceil_mode=True)],
        "avg_pool_inside": [nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)],
        "avg_pool_divisor": [nn.AvgPool2d(2, divisor_override=3)],
        "adaptive_pool": [
            nn.AdaptiveAvgPool2d((6, 8)),
            nn.AdaptiveMaxPool2d((3, 4)),
            nn.AdaptiveAvgPool2d((3, 2)),
        ],
        "resize": [
            nn.Upsample(scale_factor=1.5),
            nn.Upsample((9, 11), mode="bilinear", align_corners=True),
            lambda x: F.interpolate(x, (5, 7), mode="bicubic", antialias=True),
        ],
        "pad": [lambda x: F.pad(x, (1, -2, 0, 3, 1, 0), value=0.5), nn.CircularPad2d(2)],
        "norms": [
            nn.GroupNorm(2, 6),
            nn.LayerNorm([13, 18]),
            nn.InstanceNorm2d(6, affine=True),
            nn.RMSNorm(18),
        ],
        "lone_batch_norm": [
            nn.Tanh(),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.Flatten(2),
            nn.BatchNorm1d(6),
            nn.ReLU(),
        ],
        "shared_conv": [Apply(lambda x, norm: norm(x) * x, norm=nn.BatchNorm2d(6))],
        "branches": [
            Apply(
                lambda x, *parts: torch.cat([part(x) for part in parts], 1),
                left=nn.Sequential(nn.Conv2d(6, 3, 1), nn.ReLU()),
                right=nn.Sequential(nn.Conv2d(6, 4, 1), nn.ReLU()),
                pooled=nn.Sequential(nn.AvgPool2d(3, 1, 1), nn.Conv2d(6, 2, 1), nn.ReLU()),
            )
        ],
        "activations": [
            Apply(
                lambda x, *parts: torch.cat([part(3 * x) for part in parts], 1),
                **{
                    f"part{index}": part
                    for index, part in enumerate(
                        [
                            *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(True), nn.Hardswish(True)),
                            *(nn.Hardsigmoid(), nn.ReLU6(), nn.Hardtanh(-2, 1), nn.Mish()),
                            *(nn.LeakyReLU(0.3), nn.ELU(0.7), nn.PReLU(6), nn.Softplus(2)),
                        ]
                    )
                },
            )
        ],
        "arithmetic": [
            lambda x: torch.add(1 - x, 2 / (x**2 + 1), alpha=3) + x.abs() ** 1.5 + (x > 0) * x
        ],
        "reductions": [
            lambda x: x.var(1, keepdim=True) + x.std((2, 3), keepdim=True) + F.normalize(x),
            lambda x: x.max(2)[0] + x.mean(2) + x.softmax(1).sum(-2) + x.log_softmax(2).amin(2),
        ],
        "shapes": [
            lambda x: torch.stack(x.chunk(2, 1)[::-1], 2).flatten(1, 2).flip(3)[:, :, 1::2, -7:],
            lambda x: F.pixel_shuffle(x.repeat(1, 2, 1, 1), 2).unfold(2, 3, 2)[:, [2, 0], [1, -1]],
        ],
        "patches": [nn.Unfold(3, padding=1, stride=2)],
        "einsum": [Apply(lambda x, w: torch.einsum("nchw,cwd->ndh", x, w), w=parameter(6, 18, 2))],
        "attention_causal": [attention(is_causal=True, scale=0.3)],
        "attention_masked": [attention(attn_mask=torch.rand(13, 13) < 0.8)],
        "detached": [lambda x: x * x.detach() + x * x.data],
        "slice_in_place": [changed(lambda x: x[:, 1:4, :, 2:].mul_(x[:, :3, :, 2:].tanh()))],
        "slice_assigned": [filled, changed(lambda x: x[:, :, :2].fill_(1))],
        "unused_unhandled": [lambda x: (x.sort(1), x)[1]],
        # These must be refused.
        "images_paired": [lambda x: (x.flatten(1) @ x.flatten(1).T).softmax(1) @ x.flatten(1)],
        "unknown_op": [lambda x: x.cumsum(1).sort(2)[0]],
        "max_pool_dilated": [nn.MaxPool2d(2, dilation=2)],
        "rounded_division": [lambda x: x + x.div(2, rounding_mode="floor")],
        "training_dropout": [lambda x: F.dropout(x, 0.5, training=True)],
        "batch_statistics": [nn.BatchNorm2d(6, track_running_stats=False)],
        "stale_view": [stale],
        "branching": [lambda x: x if x.sum() > 0 else -x],
        "through_numpy": [lambda x: x + float(x.detach().numpy().max() > 0)],
        "batch_size": [lambda x: x / len(x)],
        "half_precision": [lambda x: x.half().float()],
        "dynamic_kernel": [lambda x: F.conv2d(x, x.mean(0)[None, :, :3, :3])],
        "wrong_size": [lambda x: x.view(len(x), 7)],
        "wrong_gradient": [WrongGradient.apply],
    }
    for name, parts in middles.items():
        yield name, classifier(*parts), SHAPE
    endings = {
        "softmax": lambda z: z.softmax(1),
        "log_softmax": lambda z: F.log_softmax(z[:, :, None], 1).squeeze(2),
        "tuple": lambda z: (z, z * 2),
        "dict": lambda z: {"hidden": z * 2, "logits": z},
        "named": lambda z: Output(z * 2, z),
        "no_logits": lambda z: {"first": z, "second": z},
        "no_scores": lambda z: z[:, :, None] * z[:, None],
    }
    for name, function in endings.items():
        yield name, ending(function), SHAPE
    yield "resnet", resnet(), (48, 62, 3)
    yield "vit", Vit(), (12, 16, 3)
    yield "layouts", layouts(), (12, 12, 3)
    yield (
        "grey",
        nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(2)),
        (5, 8, 1),
    )
    yield "no_layers", nn.Sequential(nn.Flatten(), nn.LazyLinear(3)), (1, 2, 3)


def seen_by_hooks(module, shape):
    """On one image, a batch size that the export never ran."""
    seen, channels = {}, shape[2]
    images = (2 * torch.rand(1, *shape) - 1).requires_grad_()

    def keep(path, output):
        output = output[0] if isinstance(output, tuple) else output
        seen[f"value {path}"] = output.detach().clone()
        output.register_hook(lambda gradient: seen.update({f"gradient {path}": gradient}))

    for path, part in module.named_modules():
        if path:
            part.register_forward_hook(lambda _, __, output, path=path: keep(path, output))
    inputs = (2 * images + 3 - torch.tensor(MEAN[:channels])) / torch.tensor(STD[:channels])
    logits = module(inputs.permute(0, 3, 1, 2).contiguous())
    logits = seen.get("value body", logits)
    if logits.requires_grad:
        logits[:, 1].sum().backward()
        seen["gradient"] = images.grad
    return {
        name: x.detach().numpy()
        for name, x in (seen | {"images": images, "logits": logits}).items()
    }


def main(folder):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for name, module, shape in cases():
        for part in module.modules():
            if getattr(part, "running_var", None) is not None:
                part.running_mean.normal_()
                part.running_var.uniform_(0.5, 2)
            if "Norm" in type(part).__name__:
                for values in part.parameters():
                    values.data.uniform_(0.5, 1.5)
        try:
            exported = export(
                Classifier.of(module, shape, RANGE, MEAN[: shape[2]], STD[: shape[2]])
            )
        except NetworkError as refusal:
            (folder / f"{name}.refusal").write_text(str(refusal))
        else:
            exported.save(folder / name)
            np.savez(folder / f"{name}.npz", **seen_by_hooks(module, shape))
    assert "tensorflow" not in sys.modules


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The attacks in plain NumPy, one image at a time, on a net whose gradients are written out.

Only the random numbers come from the code under test.
"""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from danaa.attacks.draws import Draws
from danaa.nets.interface import Layer, NetworkError
from PIL import Image
from scipy import ndimage, special

from tests.attacks import plain_transforms

SHAPE, CHANNELS, CLASSES = (10, 10, 3), 4, 5
GREY = 2 / 255


class Net:
    """h = tanh(conv(x)), z = tanh(h) V. It is both a TensorFlow model and its NumPy twin.

    `h` is laid out as a grid, as tokens after a class token that is their mean, or flat.
    """

    logits, default_layer = "z", "h1"

    def __init__(self, seed=0, gain=1.0, linear=False, shape=SHAPE, layout="grid", classes=CLASSES):
        self.input_shape, self.linear, self.layout, self.classes = shape, linear, layout, classes
        self.grid, places = shape[:2], shape[0] * shape[1]
        self.layer = {
            "grid": Layer((*self.grid, CHANNELS), self.grid),
            "tokens": Layer((1 + places, CHANNELS), self.grid),
            "flat": Layer((places * CHANNELS,)),
        }[layout]
        self.layers = {"h1": self.layer, "h2": self.layer}  # the second is tanh(h)
        random = np.random.default_rng(seed)
        self.kernel = random.normal(0, 0.3, (3, 3, shape[2], CHANNELS)).astype(np.float32)
        head = gain * random.normal(0, 0.1, (np.prod(self.layer.shape), classes))
        self.head = head.astype(np.float32)

    def resolve(self, name):
        if name not in self.layers:
            raise NetworkError(f"no layer {name!r}")
        return name

    def shapes_at(self, share, names):
        sides = [round(side * share) for side in self.grid]
        shapes = [(*sides, self.input_shape[2]), *[(*sides, CHANNELS)] * len(names)]
        return shapes if self.layout == "grid" else ()

    def outputs(self, images, names):
        h = tf.nn.conv2d(images, self.kernel, 1, "SAME")
        h = h if self.linear else tf.tanh(h)
        if self.layout == "tokens":
            h = tf.reshape(h, [images.shape[0], -1, CHANNELS])
            h = tf.concat([tf.reduce_mean(h, 1, keepdims=True), h], 1)
        found = {"h1": h if self.layout == "grid" else tf.reshape(h, [-1, *self.layer.shape])}
        found["h2"] = tf.tanh(found["h1"])
        if "z" in names:
            found["z"] = tf.reshape(found["h2"], [images.shape[0], -1]) @ self.head
        return [found[name] for name in names]

    def on_grid(self, h):
        if self.layout == "grid":
            return h
        return (h[1:] if self.layout == "tokens" else h).reshape(*self.grid, CHANNELS)

    def h(self, x):
        channels = [
            sum(
                ndimage.correlate(x[..., i], self.kernel[..., i, o], mode="constant")
                for i in range(x.shape[-1])
            )
            for o in range(CHANNELS)
        ]
        h = np.stack(channels, -1) if self.linear else np.tanh(np.stack(channels, -1))
        if self.layout == "tokens":
            return np.vstack([h.mean((0, 1)), h.reshape(-1, CHANNELS)])
        return h if self.layout == "grid" else h.reshape(self.layer.shape)

    def z(self, h):
        return np.tanh(h).ravel() @ self.head

    def back_to_h(self, h, by_z):
        return (self.head @ by_z).reshape(h.shape) * (1 - np.tanh(h) ** 2)

    def back_to_x(self, h, by_h):
        by_class_token = by_h[0] / np.prod(self.grid) if self.layout == "tokens" else 0
        inner = (self.on_grid(by_h) + by_class_token) * (1 - self.on_grid(h) ** 2)
        channels = [
            sum(
                ndimage.convolve(inner[..., o], self.kernel[..., i, o], mode="constant")
                for o in range(CHANNELS)
            )
            for i in range(self.input_shape[2])
        ]
        return np.stack(channels, -1)

    def moved(self, weights, plane_function):
        if self.layout == "flat":
            return weights
        moved = Linear(self.grid, plane_function)(self.on_grid(weights))
        if self.layout == "tokens":
            return np.vstack([weights[0], moved.reshape(-1, CHANNELS)])
        return moved


class Linear:
    """A linear map of one channel, as a matrix, so that its transpose is at hand."""

    def __init__(self, sides, function):
        planes = np.stack([function(unit.reshape(sides)) for unit in np.eye(np.prod(sides))], -1)
        self.sides, self.new_sides = sides, planes.shape[:2]
        self.matrix = planes.reshape(-1, planes.shape[-1])

    def __call__(self, x):
        return (self.matrix @ x.reshape(-1, x.shape[-1])).reshape(*self.new_sides, -1)

    def back(self, gradient):
        return (self.matrix.T @ gradient.reshape(-1, gradient.shape[-1])).reshape(*self.sides, -1)


def resizing(sides, new_sides):
    def resized(plane):
        image = Image.fromarray(plane.astype(np.float32))
        return np.asarray(image.resize(new_sides[::-1], Image.Resampling.BILINEAR))

    return Linear(sides, resized)


class Converting:
    """A net's twin behind Pillow's resizing and its conversion between RGB and grey."""

    def __init__(self, net, shape):
        primaries = Image.fromarray(255 * np.eye(3, dtype=np.uint8)[None])
        mixes = {(3, 1): np.asarray(primaries.convert("F")).T / 255, (1, 3): np.ones((1, 3))}
        self.mix = mixes.get((shape[2], net.input_shape[2]), np.eye(shape[2]))
        self.net, self.resize = net, resizing(shape[:2], net.grid)

    def __getattr__(self, name):
        return getattr(self.net, name)

    def h(self, x):
        return self.net.h(self.resize(x) @ self.mix)

    def back_to_x(self, h, by_h):
        return self.resize.back(self.net.back_to_x(h, by_h) @ self.mix.T)


def nearest(plane, sides):
    rows, columns = (
        np.arange(new) * old // new for old, new in zip(plane.shape, sides, strict=True)
    )
    return plane[rows][:, columns]


def unit(v):
    return v / np.linalg.norm(v)


class Plain:
    def __init__(self, net, chosen, pixels, label, key):
        self.net, self.chosen, self.s = net, chosen, SimpleNamespace(**chosen.options)
        self.x, self.onehot, self.draws = (
            pixels / 127.5 - 1,
            np.eye(net.classes)[label],
            Draws(tf.constant(key[None])),
        )
        self.path, self.probabilities = [], []
        self.aim = -1 if chosen.threat.targeted else 1  # the sign of the score that is lowered
        # Under L2 a length is shared between all the values.
        self.per_value = GREY / np.sqrt(self.x.size if chosen.threat.norm == "l2" else 1)

    def has(self, modifier):
        is_built_in = modifier in ("DI", "TI") and self.chosen.method_name.startswith("Logit")
        return is_built_in or modifier in self.chosen.modifiers

    def normal(self, purpose, k=0):
        return self.draws.at(purpose, k).normal(self.x.shape)[0].numpy()

    def uniform(self, purpose, k, shape=(4,)):
        return self.draws.at(purpose, k).uniform(shape)[0].numpy()

    def dim(self, purpose, k, plane_function=lambda plane: plane, draws=None):
        chance, *shares = (draws or self.draws).at(purpose, k).uniform([4])[0].numpy()
        sides = np.array(self.x.shape[:2])
        if not self.has("DI") or chance >= self.s.prob:
            return Linear(sides, plane_function)
        padded = -(-sides * self.s.image_resize // sides.max())
        enlarged = sides + (shares[0] * (padded - sides)).astype(int)
        before = (shares[1:] * (padded - enlarged)).astype(int)
        padding = np.stack([before, padded - enlarged - before], 1)
        return Linear(
            sides,
            lambda plane: plane_function(nearest(np.pad(nearest(plane, enlarged), padding), sides)),
        )

    def warp(self, k, draws=None):
        if "AW" not in self.chosen.modifiers:
            return lambda plane: plane
        drawn = 2 * (draws or self.draws).at("warp", k).uniform([4])[0].numpy().astype(float) - 1
        zoom, shift = np.exp(self.s.warp_scale * drawn[:2]), self.s.warp_shift * drawn[2:]

        def warped(plane):
            sides = np.array(plane.shape)
            offset = (sides - 1) / 2 * (1 - zoom) + shift * sides
            return ndimage.affine_transform(
                plane, np.diag(zoom), offset, order=1, mode="grid-constant"
            )

        return warped

    def at(self, point, k):
        """The gradients of the probability, logit and loss, by the layer and by the point."""
        view = self.dim("resize on path", k)
        h = self.net.h(view(point))
        p = special.softmax(self.net.z(h))
        self.path.append(point)
        self.probabilities.append(p @ self.onehot)
        by_z = {
            "p": (p @ self.onehot) * (self.onehot - p),
            "z": self.onehot,
            "loss": p - self.onehot,
        }
        by_h = {
            score: self.net.back_to_h(h, self.aim * gradient) for score, gradient in by_z.items()
        }
        return by_h, {
            score: view.back(self.net.back_to_x(h, gradient)) for score, gradient in by_h.items()
        }

    def weights(self):
        s, x, method, total = self.s, self.x, self.chosen.method_name, 0
        if s.ens == 0:
            return self.at(x, 0)[0]["p" if method.endswith("NAA") else "z"]
        for k in range(s.ens + method.endswith("BFA")):
            if method == "FIA":
                total += self.at(np.where(self.uniform("path", k, x.shape) < s.probb, x, -1), k)[0][
                    "z"
                ]
            elif method == "RPA":
                side = [1, 3, 5, 7][k % s.patch_sizes]
                kept = np.kron(self.uniform("path", k, x.shape) < s.probb, np.ones((side, side, 1)))
                mask = np.where(
                    kept[: len(x), : x.shape[1]], 1, self.uniform("dimming", k, x.shape)
                )
                total += self.at((x + 1) * mask - 1, k)[0]["z"]
            elif method == "NAA":
                total += self.at(
                    (x + s.scale * self.normal("path", k)) * (1 - k / s.ens) - k / s.ens, k
                )[0]["p"]
            elif method == "DANAA":
                by_h, by_x = self.at(x + s.scale * self.normal("path", k), k)
                total, x = total + by_h["p"], x - s.lr * np.sign(by_x["p"])
            else:
                by_h, by_x = self.at(x, k)
                total = total + by_h["z"] * (k > 0)
                x = self.x + s.eta * unit(by_x["loss"] if method == "BFA" else -by_x["z"])
        self.end = x
        return total / s.ens

    def unit_weights(self):
        return unit(self.weights())

    def by_logits(self, z):
        """The gradient of a loss on the logits."""
        method, net, onehot = self.chosen.method_name, self.net, self.onehot
        if method == "Logit":
            return -self.aim * onehot
        if method == "Logit-Margin":
            temperature = self.s.temperature or np.diff(np.sort(z))[-1]
            return self.aim * (special.softmax(z / temperature) - onehot) / temperature
        if self.aim > 0 and not getattr(self.s, "true_label", False):
            onehot = np.eye(net.classes)[net.z(net.h(self.x)).argmax()]
        return self.aim * (special.softmax(z) - onehot)

    def under_one_view(self, adversarial, k, weights, copy, own, shared):
        net, method, warp = self.net, self.chosen.method_name, self.warp(k, own)
        first = self.dim("resize on step", k, warp, own)
        then, on_weights = plain_transforms.drawn(self, k, copy, own, shared)
        h, clean = (net.h(then(first(x))) for x in (adversarial, self.x))
        if weights is not None:
            by_h = -net.moved(weights, lambda plane: on_weights(warp(plane)))
        elif method == "NRDM":
            by_h = 2 * (h - clean)
        elif method == "FDA":
            low = clean < clean.mean(-1, keepdims=True)
            by_h = 2 * h * np.where(low, 1 / (h[low] ** 2).sum(), -1 / (h[~low] ** 2).sum())
        else:
            by_h = net.back_to_h(h, self.by_logits(net.z(h)))
        by_view = net.back_to_x(h, by_h)
        return first.back(plain_transforms.back(then, first(adversarial), by_view))

    def gradient(self, adversarial, k, weights, sample=None):
        shared = self.draws if sample is None else self.draws.branch("sample", sample)
        count = plain_transforms.copies(self)
        views = [shared.branch("copy", copy) for copy in range(count)] if count > 1 else [shared]
        slopes = [
            self.under_one_view(adversarial, k, weights, *x, shared) for x in enumerate(views)
        ]
        return np.mean(slopes, 0)

    def slope(self, adversarial, k, weights, m, memory):
        """The estimators. `memory` is VMI's correction, or MEF's vectors."""
        s, step, eps = self.s, self.s.alpha * self.per_value, self.s.max_epsilon * self.per_value
        if self.has("NI"):
            return self.gradient(adversarial + step * s.momentum * m, k, weights)
        if not hasattr(s, "samples"):
            return self.gradient(adversarial, k, weights)
        found = []
        for i in range(s.samples):
            noise = (
                self.draws.branch("neighbour", i).at("noise", k).uniform(self.x.shape)[0].numpy()
            )
            point = adversarial + s.radius * eps * (2 * noise - 1)
            if self.has("PGN"):
                g = self.gradient(point, k, weights, 2 * i)
                found += [
                    g,
                    self.gradient(point - step * g / np.abs(g).mean(), k, weights, 2 * i + 1),
                ]
            elif self.has("MEF"):
                found.append(g := self.gradient(point + 0.15 * eps * memory[i], k, weights, i))
                memory[i] = g / np.abs(g).mean() - 0.9 * memory[i]
            else:
                found.append(self.gradient(point, k, weights, i))
        if not self.has("VMI"):
            return np.mean(found, 0)
        g = self.gradient(adversarial, k, weights)
        corrected, memory[0] = g + memory[0], np.mean(found, 0) - g
        return corrected

    def stepped(self, adversarial, step):
        x, eps = self.x, self.s.max_epsilon * GREY
        change = adversarial + step - x
        if self.chosen.threat.norm == "l2":
            return x + change * min(1, eps / np.linalg.norm(change))
        return x + np.clip(change, -eps, eps)

    def direction(self, m):
        return unit(m) if self.chosen.threat.norm == "l2" else np.sign(m)

    def guide(self):
        """ILA's weights: minus the change that a plain attack makes in the layer."""
        s, net, found, m = self.s, self.net, self.x, 0
        for _ in range(s.base_iter):
            h = net.h(found)
            g = net.back_to_x(h, net.back_to_h(h, special.softmax(net.z(h)) - self.onehot))
            m = s.base_momentum * m + self.aim * g / np.abs(g).mean()
            step = s.base_step * s.max_epsilon * GREY * self.direction(m)
            found = np.clip(self.stepped(found, step), -1, 1)
        return net.h(self.x) - net.h(found)

    def unrounded(self):
        s, method, x = self.s, self.chosen.method_name, self.x
        eps, alpha = s.max_epsilon * GREY, s.alpha * GREY
        weights = self.unit_weights() if "ens" in self.chosen.options else None
        weights = self.guide() if method == "ILA" else weights
        adversarial = x + 0.1 * GREY * self.normal("start") * (method == "NRDM")
        if method == "PGD":
            noise = 2 * self.uniform("start", 0, x.shape) - 1
            adversarial = np.clip(x + s.max_epsilon * self.per_value * noise, -1, 1)
        m = a = np.zeros_like(x)
        memory = defaultdict(int)
        for k in range(s.num_iter):
            g = self.slope(adversarial, k, weights, m, memory)
            if self.has("TI"):
                taps = np.exp(-0.5 * np.linspace(-3, 3, s.Tkern_size) ** 2)
                g = ndimage.convolve(g, np.outer(taps, taps)[..., None], mode="constant")
            m = s.momentum * m + (g if method == "Logit" else g / np.abs(g).mean())
            step = alpha * self.direction(m)
            if self.has("PI"):
                beta = s.amplification_factor * alpha
                a = a + beta * np.sign(m)
                kernel = np.ones((s.Pkern_size, s.Pkern_size, 1))
                kernel[s.Pkern_size // 2, s.Pkern_size // 2] = 0
                spread = ndimage.convolve(
                    np.maximum(np.abs(a) - eps, 0) * np.sign(a), kernel, mode="constant"
                )
                q = s.gamma * beta * np.sign(np.round(spread, 9))
                a, step = a + q, beta * np.sign(m) + q
            adversarial = self.stepped(adversarial, step)
            adversarial = np.clip(adversarial, -1, 1) if s.clip_steps else adversarial
        return (np.clip(adversarial, -1, 1) + 1) * 127.5

    def attack(self):
        return np.round(self.unrounded())


class PlainMBFA(Plain):
    """Without modifiers, on a net whose layers are grids."""

    def resizing_warp(self, draws, sides, new_sides):
        drawn, matrices = 2 * draws.uniform([4])[0].numpy().astype(float) - 1, []
        for axis, (old, new) in enumerate(zip(sides, new_sides, strict=True)):
            origins = ((np.arange(new) + 0.5) / new - 0.5) * np.exp(0.2 * drawn[axis])
            origins = (origins + 0.5 + 0.05 * drawn[2 + axis]) * old - 0.5
            width = max(old / new, 1)
            triangles = 1 - np.abs(origins[:, None] - np.arange(old)) / width
            matrices.append(np.maximum(triangles, 0) / width)
        return Linear(sides, lambda plane: matrices[0] @ plane @ matrices[1].T)

    def unit_weights(self):
        net, s, x, totals = self.net, self.s, self.x, 0
        rivals = [each for each in np.argsort(-net.z(net.h(x))) if not self.onehot[each]][:3]
        by_z = self.aim * (self.onehot - s.rivalry * np.eye(net.classes)[rivals].mean(0))
        for k in range(s.ens + 1):
            warp = self.resizing_warp(self.draws.at("warp on path", k), net.grid, net.grid)
            h = net.h(warp(x))
            by_layers = net.back_to_h(h, by_z), (net.head @ by_z).reshape(h.shape)
            totals = totals + np.array([*map(warp.back, by_layers)]) * (k > 0)
            x = self.x - s.eta * unit(warp.back(net.back_to_x(h, by_layers[0])))
        return [*map(unit, totals[: s.layer_count])]

    def gradient(self, adversarial, k, weights, sample=None):
        net, share = self.net, np.linspace(self.s.smallest, self.s.largest, 3)[k % 3]
        sides = [round(side * share) for side in net.grid]
        draws = self.draws.branch("step view", k).at("warp")
        warp, aligning = (self.resizing_warp(draws, each, sides) for each in (net.grid, sides))
        h = net.h(warp(adversarial))
        moved = [aligning(resizing(net.grid, sides)(each)) for each in weights]
        by_h = -moved[0] - sum(moved[1:]) * (1 - np.tanh(h) ** 2)
        return warp.back(net.back_to_x(h, by_h))

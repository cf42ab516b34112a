"""The attacks in plain NumPy, one image at a time, on a net whose gradients are written out.

Only the random numbers come from the code under test.
"""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from danaa.attacks.draws import Draws
from danaa.nets.interface import Layer
from scipy import ndimage, special

SIZE, CHANNELS, CLASSES = 10, 4, 5
GREY = 2 / 255


class Net:
    """h = tanh(conv(x)), z = tanh(h) V. It is both a TensorFlow source and its NumPy twin."""

    classes, input_shape, logits = CLASSES, (SIZE, SIZE, 3), "z"

    def __init__(self, seed=0, gain=1.0, linear=False):
        random = np.random.default_rng(seed)
        self.kernel = random.normal(0, 0.3, (3, 3, 3, CHANNELS)).astype(np.float32)
        self.head = (gain * random.normal(0, 0.1, (SIZE * SIZE * CHANNELS, CLASSES))).astype(
            np.float32
        )
        self.linear, self.layers = linear, {"h": Layer((SIZE, SIZE, CHANNELS), (SIZE, SIZE))}

    def features(self, images):
        h = tf.nn.conv2d(images, self.kernel, 1, "SAME")
        return h if self.linear else tf.tanh(h)

    def outputs(self, images, names):
        h = self.features(images)
        found = {"h": h, "z": tf.reshape(tf.tanh(h), [images.shape[0], -1]) @ self.head}
        return [found[name] for name in names]

    def h(self, x):
        channels = [
            sum(
                ndimage.correlate(x[..., i], self.kernel[..., i, o], mode="constant")
                for i in range(3)
            )
            for o in range(CHANNELS)
        ]
        return np.stack(channels, -1) if self.linear else np.tanh(np.stack(channels, -1))

    def z(self, h):
        return np.tanh(h).ravel() @ self.head

    def back_to_h(self, h, by_z):
        return (self.head @ by_z).reshape(h.shape) * (1 - np.tanh(h) ** 2)

    def back_to_x(self, h, by_h):
        inner = by_h * (1 - h**2)
        channels = [
            sum(
                ndimage.convolve(inner[..., o], self.kernel[..., i, o], mode="constant")
                for o in range(CHANNELS)
            )
            for i in range(3)
        ]
        return np.stack(channels, -1)


class Linear:
    """A linear map of one channel, as a matrix, so that its transpose is at hand."""

    def __init__(self, function=lambda plane: plane):
        self.matrix = np.stack(
            [function(unit.reshape(SIZE, SIZE)).ravel() for unit in np.eye(SIZE * SIZE)], 1
        )

    def __call__(self, x):
        return (self.matrix @ x.reshape(SIZE * SIZE, -1)).reshape(x.shape)

    def back(self, gradient):
        return (self.matrix.T @ gradient.reshape(SIZE * SIZE, -1)).reshape(gradient.shape)


def nearest(plane, side):
    index = np.arange(side) * len(plane) // side
    return plane[index][:, index]


def unit(v):
    return v / np.linalg.norm(v)


class Plain:
    def __init__(self, net, chosen, pixels, label, key):
        self.net, self.chosen, self.s = net, chosen, SimpleNamespace(**chosen.options)
        self.x, self.onehot, self.draws = (
            pixels / 127.5 - 1,
            np.eye(CLASSES)[label],
            Draws(tf.constant(key[None])),
        )
        self.path, self.probabilities = [], []

    def normal(self, purpose, k=0):
        return self.draws.at(purpose, k).normal(self.x.shape)[0].numpy()

    def uniform(self, purpose, k, shape=(4,)):
        return self.draws.at(purpose, k).uniform(shape)[0].numpy()

    def dim(self, purpose, k, plane_function=lambda plane: plane):
        chance, *shares = self.uniform(purpose, k)
        if "DI" not in self.chosen.modifiers or chance >= self.s.prob:
            return Linear(plane_function)
        side = SIZE + int(shares[0] * (self.s.image_resize - SIZE))
        slack = self.s.image_resize - side
        top, left = int(shares[1] * slack), int(shares[2] * slack)
        padding = (top, slack - top), (left, slack - left)
        return Linear(
            lambda plane: plane_function(nearest(np.pad(nearest(plane, side), padding), SIZE))
        )

    def warp(self, k):
        if "AW" not in self.chosen.modifiers:
            return lambda plane: plane
        drawn = 2 * self.uniform("warp", k).astype(float) - 1
        zoom, shift, centre = (
            np.exp(self.s.warp_scale * drawn[:2]),
            self.s.warp_shift * drawn[2:] * SIZE,
            (SIZE - 1) / 2,
        )
        offset = centre * (1 - zoom) + shift
        return lambda plane: ndimage.affine_transform(
            plane, np.diag(zoom), offset, order=1, mode="grid-constant"
        )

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
        by_h = {score: self.net.back_to_h(h, gradient) for score, gradient in by_z.items()}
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

    def gradient(self, adversarial, k, weights):
        net, method, view = (
            self.net,
            self.chosen.method_name,
            self.dim("resize on step", k, self.warp(k)),
        )
        h, clean = net.h(view(adversarial)), net.h(view(self.x))
        if method == "MIM":
            predicted = np.eye(CLASSES)[net.z(net.h(self.x)).argmax()]
            by_h = net.back_to_h(h, special.softmax(net.z(h)) - predicted)
        elif method == "NRDM":
            by_h = unit(h - clean)
        elif method == "FDA":
            low = clean < clean.mean(-1, keepdims=True)
            by_h = 2 * h * np.where(low, 1 / (h[low] ** 2).sum(), -1 / (h[~low] ** 2).sum())
        else:
            by_h = -Linear(self.warp(k))(weights)
        return view.back(net.back_to_x(h, by_h))

    def attack(self):
        s, modifiers, x = self.s, self.chosen.modifiers, self.x
        eps, alpha = s.max_epsilon * GREY, s.alpha * GREY
        weights = unit(self.weights()) if "ens" in self.chosen.options else None
        adversarial = x + 0.1 * GREY * self.normal("start") * (self.chosen.method_name == "NRDM")
        m = a = np.zeros_like(x)
        for k in range(s.num_iter):
            g = self.gradient(adversarial, k, weights)
            if "TI" in modifiers:
                taps = np.exp(-0.5 * np.linspace(-3, 3, s.Tkern_size) ** 2)
                g = ndimage.convolve(g, np.outer(taps, taps)[..., None], mode="constant")
            m = s.momentum * m + g / np.abs(g).mean()
            step = alpha * np.sign(m)
            if "PI" in modifiers:
                beta = s.amplification_factor * alpha
                a = a + beta * np.sign(m)
                kernel = np.ones((s.Pkern_size, s.Pkern_size, 1))
                kernel[s.Pkern_size // 2, s.Pkern_size // 2] = 0
                spread = ndimage.convolve(
                    np.maximum(np.abs(a) - eps, 0) * np.sign(a), kernel, mode="constant"
                )
                q = s.gamma * beta * np.sign(np.round(spread, 9))
                a, step = a + q, beta * np.sign(m) + q
            adversarial = np.clip(adversarial + step, x - eps, x + eps)
        return np.round((np.clip(adversarial, -1, 1) + 1) * 127.5)

"""Adjusting the network's weights to crops of labelled ground."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from geoppd.fitting.crops import INHERITED, NEAR_HEAT, Crop, Crops
from geoppd.network import outputs
from geoppd.network.gradients import Pass
from geoppd.network.runtime import Weights

_BATCH = 6
_WARM_UP = 10
_MOMENTUM, _SMOOTHING = 0.9, 0.99
# The weight of each part of the loss, beside that on heat.
_SHAPE_COST, _DENSITY_COST, _CLASS_COST = 0.05, 1.5, 0.5
_HEAD_RATE, _CLASS_RATE = 0.002, 0.02


def descend(start: Weights, crops: Crops, steps: int, rate: float, on_step: Callable[[], None]) -> Weights:
    """Muon for the layers and Adam for the head and the biases, at a rate that falls to nothing."""
    weights = {name: matrix.copy() for name, matrix in start.items()}
    momentum = {name: np.zeros_like(matrix) for name, matrix in start.items()}
    power = {
        name: np.zeros_like(matrix if name == "head" else matrix[-1]) for name, matrix in momentum.items()
    }
    # The outputs for classes start from nothing, and have further to go.
    is_class = np.arange(weights["head"].shape[1]) % (weights["head"].shape[1] // 4) >= outputs.CLASSES
    head_rates = np.where(is_class, _CLASS_RATE, _HEAD_RATE).astype(np.float32)
    for step in range(1, steps + 1):
        batch = Crop(*map(np.stack, zip(*(crops.draw() for _ in range(_BATCH)), strict=True)))
        forward = Pass(weights, batch.channels)
        share = min(step / _WARM_UP, 1, 1.3 * (1 - (step - 1) / steps))
        for name, gradient in forward.gradients(loss_gradient(forward.said, batch)).items():
            momentum[name] += (1 - _MOMENTUM) * (gradient - momentum[name])
            by_adam = slice(None) if name == "head" else -1
            power[name] += (1 - _SMOOTHING) * (gradient[by_adam] ** 2 - power[name])
            scaled = momentum[name][by_adam] / (np.sqrt(power[name] / (1 - _SMOOTHING**step)) + 1e-6)
            weights[name][by_adam] -= share * (head_rates if name == "head" else rate / 3) * scaled
            if name != "head":
                weights[name][:-1] -= share * rate * _orthogonal(momentum[name][:-1])
        on_step()
    return weights


def loss_gradient(said: np.ndarray, batch: Crop) -> np.ndarray:
    """Of cross-entropy for heat, density and class, and of distance for the ellipse and the tone."""
    gradient, heat = np.zeros_like(said), batch.wanted[..., outputs.HEAT]
    gradient[..., outputs.HEAT] = batch.weight * (expit(said[..., outputs.HEAT]) - heat)
    density = expit(said[..., outputs.DENSITY]) - batch.wanted[..., outputs.DENSITY]
    gradient[..., outputs.DENSITY] = _DENSITY_COST * batch.weight * density

    near = np.nonzero((heat > NEAR_HEAT) & (batch.weight > 0))
    said, kind, pull = said[near], batch.kind[near], gradient[near]
    pull[:, INHERITED] = (
        _SHAPE_COST
        * heat[near][:, None]
        * ((said[:, INHERITED] - batch.wanted[near][:, INHERITED]) / 0.15).clip(-1, 1)
    )
    if classes := said.shape[1] - outputs.CLASSES:
        error = softmax(said[:, outputs.CLASSES :], axis=1) - (kind[:, None] == np.arange(classes))
        pull[:, outputs.CLASSES :] = _CLASS_COST * (heat[near] * (kind >= 0))[:, None] * error
    gradient[near] = pull
    return gradient


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its singular values brought near 1, by Muon's iteration on the smaller of its two squares."""
    if matrix.shape[0] < matrix.shape[1]:
        return _orthogonal(matrix.T).T
    square = matrix.T @ matrix
    size = np.linalg.norm(square) + np.float32(1e-20)
    square /= size
    product = identity = np.eye(len(square), dtype=np.float32)
    for _ in range(4):
        factor = 3.4445 * identity + square @ (2.0315 * square - 4.775 * identity)
        product, square = product @ factor, factor @ square @ factor
    return matrix @ (product / np.sqrt(size))

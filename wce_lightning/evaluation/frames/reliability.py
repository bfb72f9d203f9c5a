"""Whether a model's confidence matches how often it is right (Guo et al., ICML 2017)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

BINS = 15


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return logits that give these probabilities, finite also for a probability of 0."""
    return np.asarray(np.log(np.asarray(probabilities, np.float64).clip(1e-30)))


def fit_temperature(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the divisor of the logits, from 0.1 to 10, under which the labels are most likely."""
    logits = log_probabilities(probabilities)

    def cost(log_temperature: float) -> float:
        return float(-log_softmax(logits / np.exp(log_temperature), 1)[np.arange(len(labels)), labels].mean())

    return float(np.exp(minimize_scalar(cost, bounds=np.log([0.1, 10]), method="bounded").x))


def with_temperature(probabilities: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    """Return the probabilities with their logits divided. `temperature` is one number, or one for each frame."""
    return np.asarray(softmax(log_probabilities(probabilities) / np.reshape(temperature, (-1, 1)), 1))


def reliability(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean confidence, accuracy and frame count of each occupied confidence bin."""
    confidence = probabilities.max(1)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    confidences, hits = np.bincount(bins, confidence), np.bincount(bins, probabilities.argmax(1) == labels)
    return confidences[used] / counts[used], hits[used] / counts[used], counts[used]


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean gap between confidence and accuracy, over the bins."""
    confidence, accuracy, counts = reliability(labels, probabilities)
    return float(np.average(np.abs(confidence - accuracy), weights=counts))

"""The functions that custom.toml names."""

import numpy as np


def logistic(margin, data):
    probability = 1 / (1 + np.exp(-margin))
    return (probability - data.label) * data.weight, probability * (1 - probability) * data.weight


def brier_score(prediction, data):
    return np.average((prediction - data.label) ** 2, weights=data.weight)

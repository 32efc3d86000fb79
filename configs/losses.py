"""The functions that custom.toml names."""

import numpy as np


def logistic(margin, data):
    probability = 1 / (1 + np.exp(-margin))
    return probability - data.label, probability * (1 - probability)


def brier_score(prediction, data):
    return float(np.mean((prediction - data.label) ** 2))

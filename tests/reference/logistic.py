"""Ridge logistic regression: the sum of the log losses plus ridge/2 |w|^2."""

import numpy as np
from scipy.special import expit


def gradient(weights, rows, labels, ridge):
    return rows.T @ (expit(rows @ weights) - labels) + ridge * weights


def hessian(weights, rows, ridge):
    p = expit(rows @ weights)
    return (rows.T * p * (1 - p)) @ rows + ridge * np.eye(len(weights))


def exact_fit(rows, labels, ridge):
    """Newton's method, with each step halved until the gradient shrinks.

    The loss would be a worse guide: near the optimum its changes drown in rounding.
    """

    def slope(weights):
        return np.linalg.norm(gradient(weights, rows, labels, ridge))

    w = np.zeros(rows.shape[1])
    while True:
        step = np.linalg.solve(hessian(w, rows, ridge), gradient(w, rows, labels, ridge))
        candidates = (w - step / 2**halvings for halvings in range(40))
        better = next((c for c in candidates if slope(c) < slope(w)), None)
        if better is None:
            return w
        w = better


class LogisticFit:
    """Exact whenever the number of rows is a power of two; one Newton step a row in between."""

    def __init__(self, dimension, ridge=1.0):
        self.ridge = ridge
        self.rows, self.labels = np.empty((0, dimension)), np.empty(0)
        self.weights, self.hessian = np.zeros(dimension), ridge * np.eye(dimension)

    def observe(self, row, label):
        self.rows, self.labels = np.vstack([self.rows, row]), np.append(self.labels, label)
        if len(self.rows).bit_count() == 1:
            self.weights = exact_fit(self.rows, self.labels, self.ridge)
            self.hessian = hessian(self.weights, self.rows, self.ridge)
        else:
            p = expit(self.weights @ row)
            self.hessian = self.hessian + p * (1 - p) * np.outer(row, row)
            self.weights = self.weights + np.linalg.solve(self.hessian, row) * (label - p)

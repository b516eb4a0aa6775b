"""The ordinal, conditional and absorbed likelihoods written out plainly, and hard problems."""

import itertools

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit, logsumexp


def ordinal_rows(coef, X, y, offset=0):
    """Each row's log-likelihood. It takes complex coefficients."""
    cuts = len(coef) - X.shape[1]
    below = 1 / (1 + np.exp((X @ coef[cuts:] + offset)[:, None] - coef[:cuts]))
    below = np.column_stack([0 * y, below, 0 * y + 1])
    return np.log(np.diff(below)[np.arange(len(y)), y])


def conditional_sets(coef, X, y, sets, offset=0):
    """Each set's, from every choice of its events."""
    z, found = X @ coef + offset, []
    for rows in (np.flatnonzero(sets == label) for label in np.unique(sets)):
        choices = list(itertools.combinations(rows, int(y[rows].sum())))
        totals = z[np.array(choices, int).reshape(len(choices), -1)].sum(axis=1)
        found.append(z[rows] @ y[rows] - logsumexp(totals))
    return np.array(found)


def derivatives(units, coef, weights=1):
    """Each unit's score by complex steps, and the information by differences of those."""

    def scores(at):
        return np.array([units(at + 1e-30j * e).imag * 1e30 for e in np.eye(len(at))])

    steps = 1e-5 * np.eye(len(coef))
    return scores(coef), np.array(
        [(weights * (scores(coef - h) - scores(coef + h))).sum(1) for h in steps]
    ) / 2e-5


def dummies(*factors):
    return np.hstack([codes[:, None] == np.unique(codes) for codes in factors]).astype(float)


def separated_contests(A):
    """The most rows of A that one direction makes positive, while it makes none negative."""
    rows, columns = A.shape
    found = linprog(
        np.r_[np.zeros(columns), -np.ones(rows)],
        np.hstack([-A, np.eye(rows)]),
        np.zeros(rows),
        bounds=[(None, None)] * columns + [(0, 1)] * rows,
    )
    return found.x[columns:] > 0.5


def hard_columns(rng, rows):
    X = rng.standard_normal((rows, 3))
    signal = X @ rng.normal(0, rng.choice([0.5, 1, 3]), 3)
    match rng.integers(6):
        case 0:
            X[:, 2] = rng.random(rows) < 0.05
            signal += 6 * X[:, 2]
        case 1:
            X[:, 2] = X[:, 0] - X[:, 1]
        case 2:
            X[0, 0] = rng.choice([-1e4, 1e4])
        case 3:
            X[:, 1] = X[:, 1] > 0
            signal += 5 * X[:, 1]
    return X, signal


def drawn(rng, signal):
    return rng.random(len(signal)) < expit(signal)

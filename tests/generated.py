"""Generated hard problems, and an independent check of whatever a fit says of them.

The tests run a slice. For a long run: `python tests/generated.py FIRST_SEED LAST_SEED`.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.sparse import csr_array
from scipy.special import expit

import fastlogit as fl
from generated_kinks import check_kinks, complicate
from support import mp_answer, with_ones

LONG = np.longdouble
BROAD = 1_000_000  # From this seed on, problems have dozens of columns.
KINKED = 2_000_000  # And from this one, bounds, lassos and several classes.
STORAGES = ["array"] * 4 + ["float32", "frame", "sparse", "batches"]


def problem(seed):
    rng = np.random.default_rng(seed)

    def chance(p):
        return rng.random() < p

    rows = int(10 ** rng.uniform(3.7, 4.8) if chance(0.15) else 10 ** rng.uniform(1.2, 3.3))
    width = int(rng.integers(1, min(rows // 3, 14)))
    broad = BROAD <= seed < KINKED or (seed >= KINKED and seed % 50 == 0)
    if broad:
        rows, width = int(10 ** rng.uniform(2.6, 3.6)), int(rng.integers(14, 90))
    X = rng.standard_t(2, (rows, width)) if chance(0.2) else rng.standard_normal((rows, width))
    for j in range(width):
        if chance(0.25):
            X[:, j] = rng.random(rows) < 10 ** rng.uniform(-3, -0.3)
        elif j and chance(0.1):
            X[:, j] = X[:, j - 1] + 10 ** rng.uniform(-5, -1) * X[:, j]
    log_odds = X @ rng.standard_normal(width) * 10 ** rng.uniform(-1, 1.2) + rng.normal(-1, 2)
    log_odds /= max(width / 7, 1) if broad else 1
    y = (rng.random(rows) < expit(log_odds)).astype(float)
    y[:2] = 0, 1
    if chance(0.15):
        X[rng.integers(rows, size=3), rng.integers(width)] = rng.choice(
            [-1, 1]
        ) * 10 ** rng.uniform(3, 12)
    if chance(0.5):
        X += rng.normal(size=width) * 10 ** rng.uniform(0, 4, width) * (rng.random(width) < 0.5)
        X *= 10 ** rng.uniform(-8, 8, width)
    if chance(0.1):
        X = np.column_stack([X, X[:, rng.integers(width)] * 2])
    if chance(0.2):
        order = np.argsort(y if chance(0.5) else X[:, 0])
        X, y = X[order], y[order]
    options = {"backend": "numba" if chance(0.3) else None, "cov": None if chance(0.5) else "auto"}
    if chance(0.25):
        options["weights"] = rng.integers(1, 50, rows) if chance(0.5) else rng.lognormal(0, 2, rows)
    if chance(0.15):
        options["offset"] = rng.normal(0, 3, rows)
    if chance(0.1):
        options["l2"], options["cov"] = 10 ** rng.uniform(-4, 2), None
    X, storage = np.asarray(X, order=rng.choice(["C", "F"])), rng.choice(STORAGES)
    if storage == "sparse":
        X *= rng.random((rows, X.shape[1] if chance(0.5) else 1)) < 0.5
    if storage == "float32":
        X = X.astype(np.float32)
    return *(complicate(seed, X, y, options) if seed >= KINKED else (X, y, options)), storage


def fit(X, y, options, storage):
    if storage == "sparse":
        return fl.fit(csr_array(X), y, **options)
    if storage not in ("frame", "batches"):
        return fl.fit(X, y, **options)
    beside = {name: options[name] for name in ("weights", "offset") if name in options}
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, **beside)
    size = 1 + len(y) // 3
    batches = fl.Batches(lambda: (frame[k : k + size] for k in range(0, len(y), size)))
    named = {name: name for name in beside}
    return fl.fit(frame if storage == "frame" else batches, "y", **options | named)


def orthonormal(A, weights):
    """A T, orthonormal under the weights, and T: Gram-Schmidt twice, in extended precision."""
    Q, T = A.copy(), np.eye(A.shape[1], dtype=LONG)
    for j in range(A.shape[1]):
        for _ in range(2):
            c = (weights * Q[:, j]) @ Q[:, :j]
            Q[:, j] -= Q[:, :j] @ c
            T[:, j] -= T[:, :j] @ c
        norm = np.sqrt(weights @ Q[:, j] ** 2)
        Q[:, j] /= norm
        T[:, j] /= norm
    return Q, T


@np.errstate(all="ignore")
def check_optimum(X, y, coef, weights, offset, l2):
    """Newton's method in extended precision must find nothing left to do. Reaching a point where
    its step moves no row far also proves that these rows are not separated."""
    A, b = with_ones(X).astype(LONG), coef.astype(LONG)
    prior = np.sqrt(LONG(l2)) * np.eye(len(b), dtype=LONG)[1:]
    for _ in range(5):
        z = A @ b + offset
        p, q = expit(z), expit(-z)
        Q, T = orthonormal(np.vstack([A, prior]), np.append(weights * p * q, np.ones(len(prior))))
        step = T @ (np.append(weights * (y * q - (1 - y) * p), -prior @ b) @ Q)
        b = b + step
    std_err = np.sqrt((T**2).sum(axis=1))
    if not (l2 or np.abs(A @ step)[~(np.abs(z) > 700)].max(initial=0) < 0.1):
        # A term that rests on rows far in the tails needs more digits.
        before, (b, std_err, _) = (
            mp_answer(with_ones(X), y, coef, k, weights, offset) for k in (2, 3)
        )
        assert np.abs(with_ones(X) @ (b - before.coef)).max() < 0.1, "no optimum nearby"
    error = np.abs(b - coef) / (std_err * np.sqrt(weights.mean()))
    assert error.max() < 1e-4, f"{error.max():.1e} standard errors off"


def check_separated(X, y, aside):
    """A linear programme must find a direction that moves just those rows, to their labels."""
    centred = X - np.median(X, axis=0)
    spread = [np.median(np.abs(c[c != 0])) if c.any() else 1 for c in centred.T]
    A = with_ones(centred / spread) * (2 * y - 1)[:, None]
    A /= np.linalg.norm(A, axis=1)[:, None]
    ones, zeros = np.ones(aside.sum()), np.zeros((~aside).sum())
    found = linprog(np.zeros(A.shape[1]), -A[aside], -ones, A[~aside], zeros, (None, None))
    return found.status == 0


def check(seed):
    """Returns what kind of answer the fit gave. Fails if that answer is wrong."""
    X, y, options, storage = problem(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        model = fit(X, y, options, storage)
    X = X.astype(float)
    if not model.converged:
        assert any(isinstance(w, fl.ConvergenceWarning) for w in model.warnings)
        return "said it did not converge"
    if seed >= KINKED:
        return check_kinks(model, X, y, options)
    weights, offset = options.get("weights", np.ones(len(y))), options.get("offset", 0 * y)
    log_odds = model.decision_function(X, offset=offset)
    aside = np.isinf(log_odds)
    assert aside.any() == bool(model.separated)
    assert ((log_odds > 0) == y)[aside].all()
    coef = model._predictor.coef
    if not aside.all():
        rest, used = ~aside, np.flatnonzero(coef[1:])
        kept = X[rest][:, used]
        unused = np.delete(X[rest], used, axis=1)
        for column in unused.T if "l2" not in options else ():
            check_spanned(kept, column)
        check_optimum(
            kept,
            y[rest],
            coef[np.append(0, used + 1)],
            weights[rest],
            offset[rest],
            options.get("l2", 0),
        )
    if aside.any():
        return "separated" if check_separated(X, y, aside) else "separated, beyond the LP solver"
    return "aliased" if model.aliased else "finite"


def check_spanned(X, column):
    Q, _ = orthonormal(with_ones(X).astype(LONG), np.ones(len(X)))
    residual = column - Q @ (column @ Q)
    assert np.abs(residual).max() <= 1e-5 * np.ptp(column) + 1e-12 * np.abs(column).max(), (
        "not aliased"
    )


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            verdict = check(seed)
        except Exception as error:
            verdict = "WRONG"
            print(seed, repr(error)[:200])
        if verdict.startswith("said") or "beyond" in verdict:
            print(seed, verdict)
        counts[verdict] += 1
    print(dict(counts))

"""Generated problems with bounds, lassos, several classes and sentinels, and a check of the
optimality conditions in extended precision. `generated.py` runs them."""

import itertools

import numpy as np
from scipy.optimize import linprog

from support import with_ones

LONG = np.longdouble


def complicate(seed, X, y, options):
    """From a plain problem of two classes."""
    rng = np.random.default_rng([seed, 1])
    X, options = X[:3000].copy(order="K"), dict(options)
    rows, width = X.shape
    options |= {name: options[name][:rows] for name in ("weights", "offset") if name in options}
    y, spread = y[:rows].astype(int), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, dtype=float), 1)
    classes = int(rng.integers(3, 6)) if rng.random() < 0.4 and width < 15 else 2
    if classes > 2:
        scores = (X - X.mean(axis=0)) / spread @ rng.normal(size=(width, classes))
        y = (scores * 10 ** rng.uniform(-1, 0.5) + rng.gumbel(size=scores.shape)).argmax(axis=1)
        options |= {"multinomial": True, "offset": None}
    y[:classes] = range(classes)
    if rng.random() < 0.25:  # In one or two columns, of one or two rows of different classes.
        where = np.ix_(rng.permutation(classes)[: rng.integers(1, 3)], rng.integers(width, size=2))
        X[where] = spread[where[1]] * 10 ** rng.uniform(4, 10)
    if rng.random() < 0.5:
        options["l1"] = np.median(spread) * 10 ** rng.uniform(-2, 1.3)
    if rng.random() < 0.2:
        options["l2"] = np.median(spread) ** 2 * 10 ** rng.uniform(-2, 1)
    if classes == 2 and ("l1" not in options or rng.random() < 0.5):
        limits = np.sort(rng.normal(size=(2, width)) * (rng.random((2, width)) < 0.6), axis=0)
        options["bounds"] = np.where(
            rng.random((2, width)) < 0.5, [[-np.inf], [np.inf]], limits / spread
        )
    if "l1" in options or "l2" in options:
        options["cov"] = None
    return X, y, {name: value for name, value in options.items() if value is not None}


def least_squares(A, y, coef, weights, offset, allowed):
    """J and r, with J'J the Hessian and J'r the gradient. Then each class's score, less the
    best."""
    scores = np.where(allowed, A @ coef.T + offset, -np.inf)
    scores -= scores.max(axis=1, keepdims=True)
    p = (np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)).T
    unit, blocks, residuals = np.eye(len(coef), dtype=LONG), [], []
    for k, m in itertools.combinations(range(len(coef)), 2):
        residual = weights * ((y == m) * p[k] - (y == k) * p[m])
        root = np.sqrt(weights * p[k] * p[m] + 1e-30 * np.abs(residual))
        blocks.append(np.kron(unit[k] - unit[m], root[:, None] * A))
        residuals.append(residual / np.where(root > 0, root, 1))
    return np.vstack(blocks), np.concatenate(residuals), scores


def whitened_derivatives(J, residual, slopes, free, others):
    """For each coefficient, the direction in which it moves by 1 and the earlier free ones follow,
    that direction's length under the Hessian, and the derivative along it."""
    Q, T = np.zeros((len(J), 0), LONG), np.zeros((J.shape[1], 0), LONG)
    for j in [*free, *others]:
        column, direction = J[:, j].copy(), np.eye(1, J.shape[1], j, dtype=LONG)[0]
        for _ in range(2):
            shares = column @ Q
            column, direction = column - Q @ shares, direction - T @ shares
        length = np.sqrt(column @ column)
        length *= length > 1e-16 * np.sqrt((J**2).sum(axis=0)) @ np.abs(direction)
        yield j, direction, length, (length > 0) * column @ residual + direction @ slopes
        if length and j in free:
            Q, T = np.column_stack([Q, column / length]), np.column_stack([T, direction / length])


@np.errstate(all="ignore")
def check_kinks(model, X, y, options):
    """Newton's method on the coefficients off their kinks must find nothing left to do, and none of
    the others may gain by leaving its kink."""
    weights, A = options.get("weights", np.ones(len(y))), with_ones(X).astype(LONG)
    l1, l2, several = options.get("l1", 0), options.get("l2", 0), "multinomial" in options
    coef, offset = model._predictor.coef.astype(LONG), 0
    scores = model._predictor.predict(X, options.get("offset"), probability=False)
    if not several:
        coef, scores = np.array([0 * coef, coef]), np.column_stack([-scores, scores])
        offset = options.get("offset", 0 * y)[:, None] * [0, 1]
    allowed, size = scores > -np.inf, A.shape[1]
    assert allowed[np.arange(len(y)), y].all()
    assert allowed.all() != bool(model.separated)

    is_slope = np.arange(coef.size) % size > 0
    low, high = np.full((2, coef.size), [[-np.inf], [np.inf]])
    low[1 - size :], high[1 - size :] = options.get("bounds", (-np.inf, np.inf))
    b, reported = coef.ravel(), np.resize(model.coef, coef.size)
    assert several or ((low <= reported) & (reported <= high) | np.isnan(reported))[size:].all()
    movable = (np.arange(b.size) >= size) | (several and bool(l1 or l2))
    movable &= ~(
        np.isin(np.resize(model.terms, b.size), [*model.aliased, *model.separated]) & (b == 0)
    )
    resting = (b == low) | (b == high) | ((b == 0) & is_slope & bool(l1))
    free, others = np.flatnonzero(movable & ~resting), np.flatnonzero(movable & resting)
    slopes, prior = l1 * np.sign(b) * is_slope, np.diag(np.sqrt(LONG(l2)) * is_slope)

    def objective(b):
        scores = np.where(allowed, A @ b.reshape(-1, size).T + offset, -np.inf)
        scores -= scores.max(axis=1, keepdims=True)
        loss = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(y)), y]
        return weights @ loss + l1 * np.abs(b) @ is_slope + l2 / 2 * b**2 @ is_slope

    reached = objective(b)
    for _ in range(60):
        J, residual, scores = least_squares(A, y, b.reshape(-1, size), weights, offset, allowed)
        J, residual = np.vstack([J, prior]), np.append(residual, prior @ b)
        found = list(whitened_derivatives(J, residual, slopes, free, others))
        steps = [(d, pull / length, length) for _, d, length, pull in found[: len(free)] if length]
        step = -sum((d * white / length for d, white, length in steps), 0 * b)
        edge = np.where(slopes * step < 0, 0, np.where(step > 0, np.inf, -np.inf)).clip(low, high)
        room = np.where(step != 0, (edge - b) / step, np.inf)
        moves = A @ step.reshape(-1, size).T
        moves -= np.take_along_axis(moves, scores.argmax(axis=1)[:, None], 1)
        is_last = room.min() > 1 and np.abs(moves[scores > -700]).max() < 0.01
        length, before = min(room.min(), 1), objective(b)
        while objective(b + length * step) > before * (1 + 1e-16) + 1e-17 * len(y):
            length /= 2
        b, free = b + length * step, free[(free != room.argmin()) | (length != room.min())]
        distance = np.sqrt(2 * max(reached - objective(b), 0) / weights.mean())
        assert distance < 1e-3, f"{distance:.1e} standard errors off"
        if is_last:
            break
    else:  # Under a penalty, a row may go on being fitted better for no gain that shows.
        assert l1 or l2 or "bounds" in options, "no optimum nearby"
    for j, _, length, pull in found[len(free) :]:
        for side in (side for side, limit in ((1, high), (-1, low)) if coef.flat[j] != limit[j]):
            gain = -side * pull - l1 * (coef.flat[j] == 0)
            noise = 1e-3 * length * np.sqrt(weights.mean()) + 1e-6 * l1
            assert gain <= noise, f"coefficient {j} would gain {gain / noise:.1e} by moving"
    if not model.separated:
        return "aliased" if model.aliased else "finite"
    proved = is_separated(X, y, allowed, low[size:], high[size:])
    return "separated" if proved else "separated, beyond the LP solver"


def is_separated(X, y, allowed, low, high):
    """A linear programme must find a direction that rules out just those classes of those rows."""
    centred = X - np.median(X, axis=0)
    A = with_ones(centred / [np.median(np.abs(c[c != 0])) if c.any() else 1 for c in centred.T])
    A /= np.linalg.norm(A, axis=1)[:, None]
    unit = np.eye(allowed.shape[1])[:, 1:]
    rows, rivals = np.nonzero(y[:, None] != np.arange(len(unit)))
    contests = ((unit[y[rows]] - unit[rivals])[:, :, None] * A[rows, None]).reshape(len(rows), -1)
    won = ~allowed[rows, rivals]
    ways = np.column_stack([np.where(low > -np.inf, 0, low), np.where(high < np.inf, 0, high)])
    ones, zeros = np.ones(won.sum()), np.zeros((~won).sum())
    return (
        linprog(0 * low.clip(0, 0), -contests[won], -ones, contests[~won], zeros, ways).status == 0
    )

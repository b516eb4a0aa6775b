"""Rosenblatt's mistake-driven rule."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_count, frozen
from fastlogit.data.dataset import read_dataset
from fastlogit.data.options import Options
from fastlogit.data.outcome import require_every_class, totals
from fastlogit.inference.predictor import Placement, Predictor, labels
from fastlogit.model.evaluator import Part
from fastlogit.results import version_1
from fastlogit.results.stored_encoding import dump_encoding, load_encoding
from fastlogit.warnings import ConvergenceWarning


@dataclass(frozen=True, eq=False, repr=False)
class Perceptron:
    """A dividing line. It has sides, but no probabilities."""

    classes: tuple[Any, ...]
    history: Array  # Mistakes in each epoch.
    _predictor: Predictor

    @property
    def terms(self) -> tuple[str, ...]:
        return self._predictor.encoding.terms

    @property
    def coef(self) -> Array:
        return self._predictor.coef

    @property
    def converged(self) -> bool:
        return bool(self.history[-1] == 0)

    def decision_function(self, X: Any, *, unseen: str = "raise") -> Array:
        """Positive on the event's side of the line. `unseen` is that of `Fit.predict_proba`."""
        return self._predictor.meeting(unseen).predict(X, None, probability=False)

    def predict(self, X: Any, *, unseen: str = "raise") -> Array:
        """The label of each row's side."""
        sides = self.decision_function(X, unseen=unseen)
        return labels(sides > 0, self.classes, np.isnan(sides))

    def __getstate__(self) -> dict[str, Any]:
        encoding = dump_encoding(self._predictor.encoding)
        return {
            "classes": self.classes,
            "history": self.history,
            "coef": self.coef,
            "encoding": encoding,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if old := stored.get("_predictor"):  # Format version 1.
            encoding = version_1.upgraded_encoding(version_1.encoding_state(old.encoding))
            stored = stored | {"coef": old.coef, "encoding": encoding}
        predictor = Predictor(
            load_encoding(stored["encoding"], False), frozen(stored["coef"].copy())
        )
        Perceptron.__init__(self, stored["classes"], stored["history"], predictor)

    def __repr__(self) -> str:
        return f"<Perceptron: {self.history[-1]:,} mistakes in epoch {len(self.history):,}>"


def perceptron(
    X: Any,
    y: Any,
    *,
    learning_rate: float = 1.0,
    max_epochs: int = 1000,
    seed: int | None = None,
    intercept: bool = True,
    event: Any = None,
    backend: str | None = None,
) -> Perceptron:
    """Visits the rows one by one, from zero coefficients. On a mistake it adds `learning_rate`
    times the row for an event, and subtracts it otherwise. It stops after an epoch with none.

    Rows are taken in order, or with a `seed` shuffled afresh in each epoch, for up to `max_epochs`.
    `intercept`, `event` and `backend` are those of `fit`.
    """
    rate = check_amount("learning_rate", learning_rate, positive=True)
    max_epochs = check_count("max_epochs", max_epochs, 1)
    data = read_dataset(X, y, Options(intercept, event))
    design, is_event = data.design, data.outcome.y
    if is_event.dtype != bool:
        raise ValueError("y holds proportions, but the perceptron needs two labels")
    require_every_class(totals(data.outcome), data.classes)
    kernel = Part.unscaled(design, data.outcome, choose_engine(backend, 1)).kernel
    rng = None if seed is None else np.random.default_rng(seed)
    coef, history = np.zeros(design.size), list[int]()
    while len(history) < max_epochs and history[-1:] != [0]:
        order = None if rng is None else rng.permutation(design.rows)
        coef, mistakes = kernel.perceptron_epoch(is_event, order, rate, design.intercept, coef)
        if mistakes < 0:
            design.require_finite(data.encoding.terms)
            raise ValueError("X or learning_rate is so large that the coefficients overflow")
        history.append(mistakes)
    if history[-1]:
        message = (
            f"The perceptron did not converge: it made {history[-1]:,} mistakes in the last of "
            f"{max_epochs:,} epochs. It never will if the classes overlap; fastlogit.fit does."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    predictor = Predictor(data.encoding, frozen(coef[design.slots]), placement=Placement(backend))
    return Perceptron(data.classes, frozen(np.array(history)), predictor)

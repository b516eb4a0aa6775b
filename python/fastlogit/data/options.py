"""The data options of a fit."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from textwrap import fill
from typing import Any

from fastlogit.common import check_choice
from fastlogit.data.expressions.learning import Lessons
from fastlogit.data.groups import numbered

BESIDE = ("weights", "trials", "offset")
GROUPINGS = ("cluster", "strata", "conditional", "absorb", "_by")  # These may hold several columns.
_MOST_COLUMNS = {"cluster": 2, "strata": 1, "conditional": 1}


@dataclass(slots=True)
class Options:
    """The data options of `fit`."""

    intercept: bool = True
    event: Any = None
    weights: Any = None
    weight_type: str | None = None
    trials: Any = None
    offset: Any = None
    cluster: Any = None
    multinomial: bool = False
    missing: str = "raise"
    context: Mapping[str, Any] | None = None
    ordinal: bool = False
    conditional: Any = None
    absorb: Any = None
    strata: Any = None
    _needs_hessian: bool = False  # If so, too many terms are refused before any is made.
    # For `fit_many`: its groups, the columns that are no predictors, and whether to read a y.
    _by: Any = None
    _reserved: Collection[str] = ()
    _has_response: bool = True
    _lessons: Lessons | None = None  # If the rows are one part of many.

    def __post_init__(self) -> None:
        check_choice("intercept", self.intercept, (True, False))
        check_choice("multinomial", self.multinomial, (True, False))
        check_choice("missing", self.missing, ("raise", "drop"))
        check_choice("weight_type", self.weight_type, (None, "frequency", "sampling"))
        if self.weight_type and self.weights is None:
            raise ValueError("weight_type says what weights= mean: give those, or leave it out")
        check_choice("ordinal", self.ordinal, (True, False))
        if model := self.model:
            refused = ("event", "trials", "offset")[: 3 if self.multinomial else 2 * self.ordinal]
            for name in ("trials",) if self.conditional is not None else refused:
                if getattr(self, name) is not None:
                    raise ValueError(f"{name} does not apply with {model}")
        if self.strata is not None:
            if self.weight_type == "frequency":
                raise ValueError("strata= describes a survey, whose weights are not frequencies")
            if self.cluster is not None and len(numbered("cluster", self.cluster)) > 1:
                raise ValueError("with strata=, cluster= takes one column: the sampling units")
            self.weight_type = None if self.weights is None else "sampling"
        if self.event is not None and self.trials is not None:
            raise ValueError("event does not apply with trials: y counts the events")

    @property
    def model(self) -> str:
        """The option that makes it other than binary, as written."""
        if not (self.multinomial or self.ordinal) and self.conditional is self.absorb is None:
            return ""
        given = {
            "multinomial=True": self.multinomial,
            "ordinal=True": self.ordinal,
            "conditional=": self.conditional is not None,
            "absorb=": self.absorb is not None,
        }
        first, *others = (name for name, is_given in given.items() if is_given)
        if others:
            raise ValueError(f"{first} and {others[0]} are different models, and do not combine")
        return first

    @property
    def beside(self) -> dict[str, Any]:
        """With an entry for each column."""
        found = {name: value for name in BESIDE if (value := getattr(self, name)) is not None}
        for name in GROUPINGS:
            if (value := getattr(self, name)) is not None:
                columns = numbered(name.strip("_"), value)
                if len(columns) > (most := _MOST_COLUMNS.get(name, len(columns))):
                    raise ValueError(
                        f"{name} takes at most {most} column{'s' * (most > 1)}, not {len(columns)}"
                    )
                found |= columns
        return found

    @property
    def given(self) -> list[str]:
        """The options that hold columns."""
        return [name for name in (*BESIDE, *GROUPINGS) if getattr(self, name) is not None]

    @property
    def unnamed(self) -> tuple[str, ...]:
        """Which of the weights and trials are values, that a model cannot find again by name."""
        return tuple(
            n for n in ("weights", "trials") if not isinstance(getattr(self, n), str | None)
        )


def takes_data[F: Callable[..., Any]](function: F) -> F:
    """Lists in `help` the keywords that its signature gathers under two stars."""
    names = ", ".join(["formula", "data", *(name for name in Options.__slots__ if name[0] != "_")])
    function.__doc__ = (
        f"{function.__doc__}\n\n{fill(f'The data arguments of `fit` are {names}.', 90)}"
    )
    return function

"""The predictors of a plain data frame: a term for each number, treatment coding for the rest."""

from collections.abc import Callable

from fastlogit.data.effects import Coding, Effect, itself
from fastlogit.data.table import Table
from fastlogit.data.variables import Evaluated


class EveryColumn:
    """What `Formula` is to a formula."""

    def __init__(self, names: list[str], intercept: bool) -> None:
        self.sources = self.required = names
        self._intercept = intercept

    def evaluate(self, table: Table, lessons: object) -> list[Evaluated]:
        return [Evaluated.of_column(name, table) for name in self.sources]

    def effects(
        self, variables: list[Evaluated], check_size: Callable[[int], None]
    ) -> tuple[bool, list[Effect]]:
        effects = []
        spanned = self._intercept  # Without one, the first categorical keeps all its levels.
        for k, (name, _, _, levels, _) in enumerate(item.variable for item in variables):
            if levels is None:
                effects.append(itself(k, name))
                continue
            terms = [f"{name}[{'T.' * spanned}{level}]" for level in levels[spanned:]]
            effects.append(Effect(name, tuple(terms), (Coding.treatment(k, len(levels), spanned),)))
            spanned = True
        check_size(self._intercept + sum(len(effect.terms) for effect in effects))
        return self._intercept, effects

"""A survey's design: sampling units, nested in strata."""

from typing import NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.columns import Column
from fastlogit.data.groups import Groups, combined, labelled_rows


class Survey(NamedTuple):
    units: Array  # Each row's.
    strata: Array  # Each unit's, whether or not any of its rows is in use.

    def of_rows(self, kept: Array | None) -> Survey:
        return self if kept is None else Survey(self.units[kept], self.strata)


def read_survey(columns: dict[str, Column]) -> Survey:
    """From every row given, since one that is left out still keeps its unit in the design."""
    given = [columns[name] for name in ("strata", "cluster") if name in columns]
    rows = labelled_rows(given)
    strata, *clusters = (Groups.of(column.take(rows)) for column in given)
    own = combined([strata.codes, clusters[0].codes]) if clusters else np.arange(len(rows))
    units, of_units = np.zeros(given[0].rows, np.intp), np.zeros(own.max(initial=-1) + 1, np.intp)
    units[rows], of_units[own] = own, strata.codes
    require_two_units(np.bincount(of_units), strata.labels, given[0].name)
    return Survey(units, of_units)


def require_two_units(by_stratum: Array, labels: Array, name: str) -> None:
    if (lonely := by_stratum < 2).any():
        raise ValueError(
            f"{name} has a stratum with only one sampling unit, whose variance cannot be "
            f"measured: {listing(labels[lonely])}. Merge it with a like one"
        )

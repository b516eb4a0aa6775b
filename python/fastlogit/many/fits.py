"""The result of `fit_many`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import expit

from fastlogit.common import Array, frozen, listing, optional, plain
from fastlogit.data.design import take
from fastlogit.data.groups import Groups, Levels
from fastlogit.data.outcome import UNSTATED
from fastlogit.data.structures import Members
from fastlogit.inference.normal import as_ratios, critical_value, log10_p_value, wald_columns
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.record import Covariance, Descent, Method, Statistics
from fastlogit.many.columns import spans
from fastlogit.many.ledger import Ledger, Status
from fastlogit.model.evaluator import Part
from fastlogit.results.fit import Fit
from fastlogit.results.stored_predictor import dump_predictor, load_predictor
from fastlogit.warnings import FitWarning

_VALUES_AT_ONCE = 2**18


class Shared(NamedTuple):
    """What every member's `Fit` has alike."""

    predictor: Any  # Without coefficients. A scan has none.
    classes: tuple[Any, ...]
    method: Method
    cov: str | None
    dropped: int
    bounded: bool
    by: tuple[str | None, ...] = ()  # The grouping columns' names, where they were given by name.
    resampled: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Many fits of one model, by key. Arrays run over the fits, and then over the terms."""

    keys: tuple[Any, ...]
    terms: tuple[str, ...]
    coef: Array
    log_likelihood: Array
    status: Array
    warnings: tuple[FitWarning, ...]
    _std_err: Array
    _n_obs: Array
    _df: Array | None
    _shared: Shared
    _ledgers: tuple[Ledger, ...]

    @classmethod
    def _of(
        cls,
        keys: tuple[Any, ...],
        terms: tuple[str, ...],
        ledgers: list[Ledger],
        shared: Shared,
        notes: list[FitWarning],
    ) -> Fits:
        def joined(name: str) -> Array:
            return frozen(np.concatenate([getattr(ledger, name) for ledger in ledgers]))

        coef, std_err, n_obs, codes = map(joined, ("coef", "std_err", "n_obs", "status"))
        df = None
        if any(ledger.df is not None for ledger in ledgers):
            df = np.concatenate(
                [np.nan * own.n_obs if own.df is None else own.df for own in ledgers]
            )[:, None]
        counts = np.bincount(codes, minlength=len(Status))
        found = [
            f"{counts[status]:,} {status.text}" for status in Status if status and counts[status]
        ]
        lacking = np.isnan(std_err[codes == Status.OK]).any(axis=1).sum()
        if lacking and shared.cov not in (None, UNSTATED) and not shared.bounded:
            found.append(f"{lacking:,} with a standard error that cannot be measured")
        texts = [str(note) for note in notes]
        if found:
            remedy = " firth='fallback' gives separated fits finite estimates." * bool(
                counts[Status.SEPARATED]
            )
            remedy += " A factor that lacks its reference level gets another, as in fit." * bool(
                counts[Status.ALIASED] and shared.predictor and not shared.resampled
            )
            where = "status" if counts[1:].any() else "std_err"
            texts.insert(0, f"Of {len(keys):,} fits: {', '.join(found)}. See {where}.{remedy}")
        return cls(
            keys,
            terms,
            coef,
            joined("log_likelihood"),
            frozen(np.array([status.text for status in Status], object)[codes]),
            (FitWarning(" ".join(texts)),) if texts else (),
            std_err,
            frozen(n_obs.astype(int)) if (n_obs == np.rint(n_obs)).all() else n_obs,
            df,
            shared,
            tuple(ledgers) if shared.predictor else (),
        )

    @property
    def n_obs(self) -> Array:
        self._shared.method.require_weight_type("n_obs")
        return self._n_obs

    @property
    def std_err(self) -> Array:
        if self._shared.cov is None:
            raise ValueError(self._shared.method.why_no_covariance())
        if self._shared.cov == UNSTATED:
            self._shared.method.require_weight_type("a standard error")
        return self._std_err

    @property
    def z(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.coef / self.std_err)

    @property
    def p_value(self) -> Array:
        return wald_columns(self.coef, self.std_err, df=self._df)["p_value"]

    @property
    def log10_p(self) -> Array:
        """The logarithm of `p_value`, so zero or less. It stays finite where that underflows."""
        return log10_p_value(self.z, self._df)

    def conf_int(self, level: float = 0.95) -> Array:
        """With `resamples`, terms by 2: percentiles of the samples in which a term has an estimate,
        finite or not. Otherwise fits by terms by 2: Wald intervals."""
        if not self._shared.resampled:
            columns = wald_columns(self.coef, self.std_err, level, self._df)
            return np.stack([columns["ci_low"], columns["ci_high"]], axis=-1)
        critical_value(level)
        return np.array([_percentiles(own[~np.isnan(own)], level) for own in self._comparable().T])

    def table(self, odds_ratios: bool = False, level: float = 0.95) -> Any:
        """A long pandas frame, with a line for each fit and term."""
        pandas, (count, terms) = optional("pandas", "formula"), self.coef.shape
        columns = {"coef": self.coef}
        if self._shared.cov is not None:
            columns |= wald_columns(self.coef, self.std_err, level, self._df) | {
                "log10_p": self.log10_p
            }
        keys = pandas.Index(self.keys, tupleize_cols=False).repeat(terms)
        lines = {"key": keys, "term": np.tile(np.array(self.terms, object), count)}
        lines |= {
            name: values.ravel()
            for name, values in (as_ratios(columns) if odds_ratios else columns).items()
        }
        if self._shared.method.weight_type != UNSTATED:
            lines["n_obs"] = self._n_obs.repeat(terms)
        return pandas.DataFrame(lines | {"status": self.status.repeat(terms)})

    def predict_proba(
        self, X: Any, offset: Any = None, *, by: Any = None, unseen: str = "raise"
    ) -> Array:
        """Rows by fits. With groups, a vector from each row's own group, and `by` is needed if the
        fit had it as an array. A fit without estimates gives NaN. `unseen` is that of `Fit`."""
        predictor, names = self._predictor("predict_proba").meeting(unseen), self._shared.by
        if not names:
            if by is not None:
                raise ValueError("by= does not apply: these fits are not of groups")
            return predictor.by_row(X, offset, self._by_fit)
        grouped = _OfGroups(**vars(replace(predictor)), columns=names, keys=self._keys)
        return grouped.by_row(X, offset, self._by_group, grouped.grouping(by))

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def __contains__(self, key: Any) -> bool:
        return self._position(key) >= 0

    def __getitem__(self, key: Any) -> Fit:
        """That fit, whole."""
        predictor, shared = self._predictor("fits[key]"), self._shared
        if (position := self._position(key)) < 0:
            raise KeyError(f"no fit has the key {key!r}. The keys are {listing(self.keys)}")
        number = int(np.searchsorted(self._firsts, position, side="right")) - 1
        ledger, k = self._ledgers[number], position - int(self._firsts[number])
        if k in ledger.whole:
            return ledger.whole[k]
        if ledger.status[k] != Status.OK or (found := ledger.found) is None:
            cause = (
                "only one class" if ledger.status[k] == Status.ONE_CLASS else "more terms than rows"
            )
            raise ValueError(f"there is no fit for {key!r}, whose data have {cause}")
        _, loss, null_loss, _, weight = found.figures[k, :5].tolist()
        coef, history = self.coef[position], found.history(k)
        rank = int(np.count_nonzero(coef)) if shared.method.l1 else len(coef)
        return Fit(
            ledger.classes.get(k, shared.classes),
            (),
            (),
            {},
            replace(predictor, coef=coef),
            Covariance(shared.cov, found.roots[k], None) if shared.cov else None,
            Statistics(
                self._n_obs[position].item(),
                shared.dropped,
                rank,
                -loss,
                2 * loss,
                2 * null_loss,
                found.fingerprint(k),
            ),
            shared.method._replace(route=tuple(found.routes[found.route[k]])),
            Descent(True, found.objectives[history] / weight, found.seconds[history], None),
        )

    def __getstate__(self) -> dict[str, Any]:
        """With the predictor in the stored form of a `Fit`'s, which later versions can read."""
        state, predictor = (
            {name: getattr(self, name) for name in self.__match_args__},
            self._shared.predictor,
        )
        return state | {
            "_shared": self._shared._replace(predictor=predictor and dump_predictor(predictor))
        }  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        shared = state["_shared"]
        predictor = shared.predictor and load_predictor(
            shared.predictor, shared.classes, strict=False
        )
        Fits.__init__(self, **state | {"_shared": shared._replace(predictor=predictor)})

    def __repr__(self) -> str:
        return f"<Fits: {len(self):,} fits, {(self.status == 'ok').sum():,} ok>"

    def _position(self, key: Any) -> int:
        return int(self._keys.places(np.fromiter([plain(key)], object))[0])

    @cached_property
    def _keys(self) -> Levels:
        return Levels(np.fromiter(self.keys, object), np.zeros(0))

    @cached_property
    def _firsts(self) -> Array:
        return np.cumsum([0, *(len(ledger.status) for ledger in self._ledgers)])

    @cached_property
    def _hard(self) -> dict[int, Predictor]:
        """Those whose coefficients alone do not give their predictions."""
        return {
            int(first) + k: fit._predictor
            for first, ledger in zip(self._firsts, self._ledgers, strict=False)
            for k, fit in ledger.whole.items()
            if fit.converged and (fit.aliased or fit.separated)
        }

    def _comparable(self) -> Array:
        """Without the estimates whose meaning changes with what a sample lacks, as a factor's do
        without its reference level. What is aliased in every sample changes none."""
        coef, aliased = self.coef.copy(), np.isnan(self.coef)
        usual = aliased[~aliased.all(axis=1)].all(axis=0)
        sizes = np.abs(np.nan_to_num(coef, posinf=0, neginf=0)).mean(axis=0)
        for k, predictor in self._hard.items():
            if predictor.undetermined and (aliased[k] != usual).any():
                moves = np.abs(predictor.undetermined.direction) / np.where(sizes, sizes, np.inf)
                coef[k, moves > 1e-8] = np.nan
        return coef

    def _predictor(self, name: str) -> Predictor:
        if self._shared.predictor is None:
            raise ValueError(
                f"{name} does not apply with each=: a scan keeps only its column's figures. "
                "Use fit for a whole model"
            )
        return self._shared.predictor

    def _in_slots(self, part: Part) -> Array:
        part.design.require_finite(self.terms)
        return part.design.in_slots(np.where(np.isfinite(self.coef), self.coef, np.nan).T).T

    def _by_fit(self, part: Part) -> Array:
        coef, offset = self._in_slots(part), part.outcome.offset
        z = part.kernel.predict_classes(coef.ravel(), False)[0]
        p = expit(z if offset is None else z + offset[:, None], out=z)
        for k, predictor in self._hard.items():
            p[:, k] = predictor.outputs(part, probability=True)
        return np.asarray(p)

    def _by_group(self, part: Part) -> Array:
        coef, (codes,), design = self._in_slots(part), part.outcome.structure.codes, part.design
        z = np.zeros(design.rows) + (0 if part.outcome.offset is None else part.outcome.offset)
        plain_rows = self._predictor("").part
        for rows in spans(design.rows, 1 + _VALUES_AT_ONCE // design.size):
            z[rows] += np.einsum(
                "ij,ij->i", plain_rows(design.take(rows), None).matrix(), coef[codes[rows]]
            )
        p = expit(z)
        if self._hard:
            order, starts = Groups(codes.astype(np.int32), np.empty(len(self), bool)).arrangement()
            for k, predictor in self._hard.items():
                own = (
                    np.arange(starts[k], starts[k + 1])
                    if order is None
                    else order[starts[k] : starts[k + 1]]
                )
                if len(own):
                    p[own] = predictor.outputs(
                        plain_rows(design.take(own), take(part.outcome.offset, own)), True
                    )
        return np.asarray(p)


@dataclass(frozen=True)
class _OfGroups(Predictor):
    """It reads each new row's group, as a position among the keys."""

    columns: tuple[str | None, ...] = ()
    keys: Levels = field(kw_only=True)
    option = "by"

    def members(self, columns: list[Any]) -> Members:
        groups = Groups.crossed([own for _, own in columns])
        return Members((self.keys.of_rows(groups, columns[0][0], strict=self.unseen != "nan"),))


def _percentiles(values: Array, level: float) -> Array:
    """Between a finite value and an infinite one, the latter."""
    if not len(values):
        return np.full(2, np.nan)
    shares = np.array([1 - level, 1 + level]) / 2
    low, high = (np.quantile(values, shares, method=method) for method in ("lower", "higher"))  # type: ignore[call-overload]
    with np.errstate(invalid="ignore"):
        return np.where(
            np.isfinite(high - low), np.quantile(values, shares), np.where(np.isinf(low), low, high)
        )

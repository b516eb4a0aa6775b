"""Row order, memory layout and dtype change nothing."""

import tracemalloc

import numpy as np
import pytest

import fastlogit as fl
from support import assert_matches, base, draw, reference


@pytest.mark.parametrize("by", ["label", "column", "category"])
def test_sorted_rows(xy, by):
    X, y = xy
    X[:, 3] = X[:, 3] > 4
    order = np.argsort({"label": y, "column": X[:, 0], "category": X[:, 3]}[by], kind="stable")
    assert_matches(fl.fit(X[order], y[order], cov=None), reference(X, y))


def test_a_flag_on_thirty_of_two_million_rows(backend):
    X, _ = base(2_000_000, 3)
    X[:, 2] = 0
    X[123_456:123_486, 2] = 1
    y = draw(X[:, 0] + X[:, 2])
    assert_matches(fl.fit(X, y, cov=None), reference(X, y))


def beside_nan(X):
    wide = np.full((len(X), X.shape[1] + 3), np.nan)
    wide[:, 1:-2] = X
    return wide[:, 1:-2]


def unaligned(X):
    moved = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


LAYOUTS = {
    "column-major": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed columns": lambda X: X[:, ::-1].copy()[:, ::-1],
    "beside NaN": beside_nan,
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    **{
        str(t): lambda X, t=t: X.astype(t)
        for t in (
            ">f8",
            ">i4",
            "f2",
            "f4",
            "g",
            "i1",
            "i2",
            "i4",
            "i8",
            "u1",
            "u2",
            "u4",
            "u8",
            "O",
        )
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_dtypes(xy, layout):
    X, y = np.round(xy[0] * 4 + 30), xy[1]
    plain, held = fl.fit(X, y), LAYOUTS[layout](X)
    np.testing.assert_allclose(fl.fit(held, y).coef, plain.coef, rtol=1e-9)
    np.testing.assert_allclose(plain.predict_proba(held), plain.predict_proba(X), rtol=1e-12)


def test_booleans_and_a_response_in_a_column(xy):
    X, y = xy[0] > np.arange(4), xy[1]
    assert_matches(fl.fit(X, y[:, None]), reference(X, y))


def test_read_only_memory_maps(xy, tmp_path):
    arrays = dict(
        zip(("X", "y"), xy, strict=True), weights=np.full(len(xy[1]), 2.0), offset=xy[0][:, 0]
    )
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in arrays}
    assert_matches(fl.fit(**mapped), reference(**arrays))


@pytest.mark.parametrize("layout", ["column-major", "f4", "i4", "every other row"])
def test_x_is_not_copied(backend, layout):
    X, y = base(100_000, 60)
    X = LAYOUTS[layout](X * 10)
    fl.fit(X[:999], y[:999])
    tracemalloc.start()
    fl.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes + 3 * y.nbytes


def test_offsets_past_two_to_the_31(backend, tmp_path):
    """The file is sparse on disk: only the pages that hold the rows are ever touched."""
    X, y = base(600)
    wide = np.memmap(tmp_path / "wide", np.float32, "w+", shape=(600, 2**22))
    wide[:, :4] = X
    assert wide.size > 2**31
    assert_matches(fl.fit(wide[:, :4], y), reference(X.astype(np.float32), y))

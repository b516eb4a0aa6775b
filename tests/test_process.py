"""Threads, forks, interrupts, imports and instruction sets."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastlogit as fl
from support import base, run_python

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_any_thread_count_gives_the_same_bits(backend):
    X, y = base(300_000, 20)
    one = fl.fit(X, y, threads=1)
    for threads in 2, 3, 16:
        many = fl.fit(X, y, threads=threads)
        np.testing.assert_array_equal(many.coef, one.coef)
        np.testing.assert_array_equal(many.cov, one.cov)


def test_fits_from_several_threads(backend):
    X, y = base(200_000, 10)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fl.fit(X, y, threads=2).coef, range(8)))
    np.testing.assert_array_equal(found, [fl.fit(X, y).coef] * 8)


@posix
def test_a_fit_after_a_fork(backend):
    code = """
        import os, fastlogit as fl, support
        data = support.base(300_000, 10)
        coef = fl.fit(*data, threads=2).coef
        if os.fork() == 0:
            os._exit(int((fl.fit(*data, threads=2).coef != coef).any()))
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


@posix
def test_ctrl_c_ends_a_pass_that_would_take_minutes(backend):
    code = """
        import os, signal, threading, numpy as np, fastlogit as fl
        signal.signal(signal.SIGINT, signal.default_int_handler)
        values = np.random.default_rng(0).standard_normal(10_002_000, np.float32)
        X = np.lib.stride_tricks.sliding_window_view(values, 2000)
        y = np.resize([True, False, False], len(X))
        fl.fit(X[:99, :3], y[:99])
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            fl.fit(X, y, start=np.zeros(2001))
        except KeyboardInterrupt:
            print(fl.fit(X[:99, :3], y[:99]).converged)
    """
    assert run_python(code) == "True"


def test_a_hessian_too_large_is_refused(backend):
    X = np.broadcast_to(np.float32(1), (300_000, 200_000))
    with pytest.raises(ValueError, match="limit is 10,000 terms"):
        fl.fit(X, np.arange(len(X)) % 2)


def test_importing_loads_no_heavy_library():
    code = "import sys, fastlogit; print(*{name.partition('.')[0] for name in sys.modules})"
    assert not set(run_python(code).split()) & {"scipy", "numba", "pandas", "tqdm"}


def test_omp_num_threads_caps_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert fl.build_info()["threads"] == 1


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_narrower_instruction_sets_pass_the_numerical_tests(isa):
    core = pytest.importorskip("fastlogit.backends._core_baseline")
    if isa not in core.instruction_sets()[1:]:
        pytest.skip("not a narrower set on this machine")
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("functions", "fit")]
    code = f"""
        import sys, pytest, fastlogit
        assert fastlogit.build_info()["backend"] == "cpp-{isa}"
        sys.exit(pytest.main(["-q", "-k", "cpp", "-p", "no:cacheprovider", *{files}]))
    """
    assert "passed" in run_python(code, FASTLOGIT_ISA=isa, FASTLOGIT_BACKEND="cpp")


def test_without_the_core_and_with_nowhere_to_cache(tmp_path):
    """A file in the place of each cache folder blocks it, even for root."""
    package = tmp_path / "fastlogit"
    skipped = shutil.ignore_patterns("_core_*", "__pycache__")
    shutil.copytree(Path(fl.__file__).parent, package, ignore=skipped)
    (blocked := package / "backends" / "fallback" / "__pycache__").touch()
    code = f"""
        import sys
        sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in type(f).__module__]
        sys.path.insert(0, {str(tmp_path)!r})
        import fastlogit as fl, support
        support.assert_matches(fl.fit(*support.base(100)), support.reference(*support.base(100)))
        print(fl.build_info())
    """
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(blocked))
    info = run_python(code, FASTLOGIT_BACKEND="", NUMBA_CACHE_DIR="", **homes)
    assert "'backend': 'numba'" in info
    assert "was not built" in info

"""The two implementations of the row kernels, and the choice between them."""

import importlib
import os
from functools import cache
from typing import Any, NamedTuple, cast
lazy from importlib.util import find_spec

from fastlogit.backends.contract import Backend, Kernel, Scaling
from fastlogit.backends.recoded import Recoded, entry_by_entry
from fastlogit.common import check_choice, check_count, listing
from fastlogit.data.design import Design

__version__ = "0.1.0"
_FEW_ENTRIES = 4  # Of a level. Up to here, reading them all is quicker than recoding.


class Engine(NamedTuple):
    """A back end and a thread count. It pickles, and picks its instruction set where it runs."""

    kind: str
    threads: int

    @property
    def module(self) -> Backend:
        return _load(self.kind)[0]

    @property
    def name(self) -> str:
        return _load(self.kind)[1]

    @property
    def core_kernel(self) -> Any:
        """The class of the kernels that the C++ solver takes, on that back end."""
        return self.module.Kernel if self.kind == "cpp" else None

    def kernel(self, design: Design, scaling: Scaling | None, recodes: bool = True) -> Kernel:
        """A recoded kernel is quicker for some contrasts, and serves only plain single fits."""
        entries = design.factors and max(factor.terms.shape[1] for factor in design.factors)
        if recodes and entries and entries > _FEW_ENTRIES:
            return cast(Kernel, Recoded(design, scaling, self.kernel))
        design = entry_by_entry(design) if entries and entries > 1 else design
        return _load(self.kind)[0].Kernel(design, scaling, self.threads)


def choose_engine(backend: str | None = None, threads: int | None = None) -> Engine:
    kind = backend or os.environ.get("FASTLOGIT_BACKEND") or ("numba" if _why_no_core() else "cpp")
    check_choice("backend" if backend else "FASTLOGIT_BACKEND", kind, ("cpp", "numba"))
    if kind == "cpp" and _why_no_core():
        raise ValueError(f"backend='cpp' is not available: {_why_no_core()}")
    return Engine(
        kind, _default_threads() if threads is None else check_count("threads", threads, 1)
    )


def build_info() -> dict[str, Any]:
    """The version and what a fit runs on by default, with the reason if that is not C++."""
    engine, absent = choose_engine(), _why_no_core()
    return {
        "version": __version__,
        "backend": engine.name,
        "isa": engine.name.partition("-")[2] or None,
        "threads": engine.threads,
        "compiler": None if absent else _core("baseline").compiler,
        "cpp_unavailable": absent,
    }


def get_include() -> str:
    """The folder that holds `fastlogit/fastlogit.hpp`."""
    return _installed("include")


def get_cmake_dir() -> str:
    """For `find_package(fastlogit)`: give it as `fastlogit_DIR`."""
    return _installed("cmake")


def _installed(folder: str) -> str:
    if reason := _why_no_core():
        raise RuntimeError(f"the C++ headers come with the core, and {reason}")
    return os.path.normpath(os.path.join(_core("baseline").__file__, "..", "..", folder))


def _default_threads() -> int:
    cpus = os.process_cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(cap) or cpus) if cap.isdecimal() else cpus


def _core(isa: str) -> Any:
    return importlib.import_module(f"{__name__}._core_{isa}")


@cache
def _why_no_core() -> str | None:
    try:
        _core("baseline")
    except ModuleNotFoundError:
        return (
            "the C++ core was not built when fastlogit was installed, most often for lack of a "
            "compiler. Install again with FASTLOGIT_REQUIRE_CPP=1 to see the build error"
        )
    except ImportError as error:
        return f"the C++ core failed to load: {error}"
    return None


@cache
def _load(kind: str) -> tuple[Backend, str]:
    if kind == "numba":
        return cast(Backend, importlib.import_module(f"{__name__}.fallback")), kind
    supported = _core("baseline").instruction_sets()
    usable = [isa for isa in supported if find_spec(f"{__name__}._core_{isa}")]
    isa = os.environ.get("FASTLOGIT_ISA") or usable[0]
    if isa not in usable:
        raise ValueError(f"FASTLOGIT_ISA is {isa!r}, but this machine can run {listing(usable)}")
    return _core(isa), f"cpp-{isa}"

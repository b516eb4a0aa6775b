import pytest

from support import base


@pytest.fixture(params=["cpp", "numba"])
def backend(request, monkeypatch):
    """Runs a test on each back end, chosen as a user's environment would."""
    import fastlogit as fl

    if request.param == "cpp" and (reason := fl.build_info()["cpp_unavailable"]):
        pytest.skip(reason)
    monkeypatch.setenv("FASTLOGIT_BACKEND", request.param)
    return request.param


@pytest.fixture(params=[100, 150_000], ids=["small", "large"])
def xy(request, backend):
    """Ordinary data: few rows, and enough for sampling and threads."""
    return base(request.param)


@pytest.fixture(params=["pandas", "arrow in pandas", "polars", "arrow", "dict"])
def held(request):
    """Puts a pandas frame in each container that holds its rows in memory."""
    from tables import IN_MEMORY

    return IN_MEMORY[request.param]


@pytest.fixture(params=["pandas", "arrow in pandas", "polars", "arrow", "dict", "batches", "dask"])
def form(request):
    """As `held`, and in parts too."""
    from tables import FORMS

    return FORMS[request.param]

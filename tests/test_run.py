"""run.py's guards, and what the race says of a peer that cannot run."""

import runpy
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_an_older_python_is_told_which_it_needs(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"needs Python 3\.15"):
        patch.setattr(sys, "version_info", (3, 14, 0))
        runpy.run_path(str(ROOT / "run.py"))


def test_an_environment_that_is_absent_or_older_is_not_used(tmp_path):
    environment = runpy.run_path(str(ROOT / "run.py"))["Environment"](tmp_path)
    assert not environment.is_usable()
    venv.create(tmp_path)
    assert environment.is_usable()
    packages = next(tmp_path.rglob("site-packages"))
    (packages / "older.pth").write_text("import sys; sys.version_info = (3, 14, 0)")
    assert not environment.is_usable()


def test_peers_that_cannot_run_are_named_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    import contest
    import environments
    import report

    monkeypatch.setattr(environments, "ROOT", tmp_path)
    missing = {"glum": environments.provide("glum", [tmp_path / "python3.12"])}
    peers = [contest.Entry("glum", print, environment="glum"), contest.Entry("crasher", print)]
    workload = contest.Workload("small", None, tuple, contest.Entry("ours", print), peers, print)
    _, *results = contest.race(workload, ["-c", "1 / 0"], tmp_path, missing)
    ours, slow = (vars(contest.Result(*timed)) for timed in [("ours", 1), ("slow", 9)])
    row = {"workload": "small", "target": None, "read": None, "ours": ours, "peer": slow}
    table = report.table([row | {"all": [slow, *map(vars, results)]}], None)
    assert "slow 9 s (without glum, crasher)" in table
    assert "python3.12: does not run" in table
    assert "- crasher: ZeroDivisionError" in table

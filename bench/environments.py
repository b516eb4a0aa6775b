"""Environments for the peers that cannot share ours."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# By the module that must import. Most have no wheel for Python 3.15, and the rest bring much else.
REQUIREMENTS = {
    "glum": ["glum", "pandas>=3.1", "pyarrow"],  # To unpickle our frames.
    "fastlr": ["fastlr"],
    "sklearnex": ["scikit-learn-intelex", "scikit-learn<1.10"],  # It passes `penalty`.
    "adelie": ["adelie", "numpy<2"],
    "snapml": ["snapml"],
    "liblinear": ["--no-binary=liblinear-multicore", "liblinear-multicore"],  # It is source alone.
    "polars_statistics": ["polars-statistics"],
    "xlogit": ["xlogit"],
    "fereg": ["fereg"],
    "marginaleffects": ["marginaleffects", "statsmodels", "pandas", "pyarrow", "polars<2"],
}
OLDER_PYTHONS = ("python3.14", "python3.13", "python3.12", "python3.11")


def python_of(module: str | None) -> Path:
    if module is None:
        return Path(sys.executable)
    return ROOT / f".venv-{module}" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def interpreters(given: Sequence[str]) -> list[Path]:
    """Every match on PATH, since a shim that does not run may hide a Python that does."""
    found = [shutil.which(name, path=path) for name in OLDER_PYTHONS for path in os.get_exec_path()]
    paths = [*map(shutil.which, given), sys.executable, *found]
    return list({Path(path).resolve(): Path(path) for path in paths if path}.values())


def failure(*command: str | Path) -> str:
    """The last line of a command's errors, or nothing if it succeeds."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error)
    return last_words(done) if done.returncode else ""


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"


def provide(module: str, pythons: Sequence[Path]) -> str:
    """Makes a peer's environment from the first Python that suits. If none does, returns why."""
    python = python_of(module)
    folder = python.parent.parent
    # pip's success is not enough: it takes scikit-learn-intelex's wheel for 3.14 on 3.15.
    check = python, "-c", f"import {module}"
    if not failure(*check):
        return ""
    print(f"Installing {module} into {folder.name}", flush=True)
    # Our pip, since Debian's Pythons come without one. The judges need SciPy.
    pip = [sys.executable, "-m", "pip", "--python", str(python), "--disable-pip-version-check"]
    install = [*pip, "install", "--only-binary", ":all:", "scipy", *REQUIREMENTS[module]]
    tried: dict[str, list[str]] = {}
    for base in pythons:
        if failure(base, "-m", "venv", "--clear", "--without-pip", folder):
            reason = "does not run"
        elif not (reason := failure(*install) or failure(*check)):
            return ""
        tried.setdefault(reason, []).append(base.name)
    shutil.rmtree(folder, ignore_errors=True)
    reasons = "; ".join(f"{', '.join(names)}: {reason}" for reason, names in tried.items())
    return f"no Python here suits it, so give one with --python ({reasons})"

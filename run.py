#!/usr/bin/env python3
"""Builds fastlogit into .venv, with what a task needs, and runs the task.

python3 run.py example          fit the flights data, then five million rows
python3 run.py test [options]   run pytest
python3 run.py bench [options]  race the peers; see --help
python3 run.py lint             run ruff, mypy and clang-format
"""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PIP_INSTALL = ["python", "-m", "pip", "install", "--quiet"]


def call(program: str, *arguments: str | Path) -> None:
    if code := subprocess.call([BIN / program, *arguments], cwd=ROOT):
        sys.exit(code)


def install(extra: str) -> None:
    """An editable install, compiled again only when the C++ or the build has changed."""
    if not VENV.exists():
        venv.create(VENV, with_pip=True)
    sources = [ROOT / "pyproject.toml", ROOT / "CMakeLists.txt"]
    sources += sorted(path for path in (ROOT / "cpp").rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = VENV / "built-from"
    if not stamp.exists() or stamp.read_text() != digest:
        print("Building fastlogit into .venv, which takes a minute or two", flush=True)
        call(*PIP_INSTALL, "--editable", ".")
        stamp.write_text(digest)
    call(*PIP_INSTALL, *requirements(extra))


def requirements(extra: str) -> list[str]:
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    found = []
    for requirement in extras[extra]:
        if requirement.startswith("fastlogit["):
            for inner in requirement.removeprefix("fastlogit[").rstrip("]").split(","):
                found += requirements(inner)
        else:
            found.append(requirement)
    return found


def main(task: str = "", *options: str) -> None:
    if task not in ("example", "test", "bench", "lint"):
        sys.exit(__doc__)
    install(task)
    if task == "example":
        call("python", "examples/flights.py")
    elif task == "test":
        call("python", "-m", "pytest", *options)
    elif task == "bench":
        call("python", "bench/race.py", "--install", *options)
    else:
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("mypy")
        sources = [path for top in ("cpp", "examples") for path in (ROOT / top).rglob("*.[ch]pp")]
        call("clang-format", "--dry-run", "--Werror", *sources)


if __name__ == "__main__":
    main(*sys.argv[1:])

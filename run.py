#!/usr/bin/env python3
"""Builds fastlogit into .venv, with what a task needs, and runs the task.

python3 run.py example          fit the flights data, then five million rows
python3 run.py test [options]   run pytest
python3 run.py bench [options]  race the peers; see --help
python3 run.py lint             run ruff, mypy and clang-format
python3 run.py sanitize         run the numerical tests under GCC's sanitizers, on Linux x86-64
"""

import sys

# First, since an older Python would fail obscurely on what follows.
if sys.version_info < (3, 15):
    sys.exit(f"fastlogit needs Python 3.15 or later, and this is {sys.version.split()[0]}.")

import hashlib
import os
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PIP_INSTALL = ["python", "-m", "pip", "install", "--quiet"]
SANITIZED_BUILD = [
    "-Ccmake.build-type=None",
    "-Ccmake.define.FASTLOGIT_ISAS=baseline;avx2",
    "-Ccmake.define.CMAKE_CXX_FLAGS=-O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
]


class Environment:
    def __init__(self, name: str) -> None:
        self.folder = ROOT / name
        self.scripts = self.folder / ("Scripts" if os.name == "nt" else "bin")

    def call(self, program: str, *arguments: str | Path) -> None:
        code = subprocess.call([self.scripts / program, *arguments], cwd=ROOT)
        if code:
            sys.exit(code)

    def is_usable(self) -> bool:
        """Whether its Python still runs, and is new enough."""
        python = shutil.which("python", path=self.scripts)
        check = "import sys; sys.exit(sys.version_info < (3, 15))"
        return bool(python and not subprocess.call([python, "-c", check]))

    def install(self, extra: str, *build_options: str) -> None:
        """An editable install, compiled again only when the C++ or the build has changed."""
        if not self.is_usable():
            venv.create(self.folder, clear=True, with_pip=True)
        sources = [ROOT / "pyproject.toml", ROOT / "CMakeLists.txt"]
        sources += sorted(path for path in (ROOT / "cpp").rglob("*") if path.is_file())
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        stamp = self.folder / "built-from"
        if not stamp.exists() or stamp.read_text() != digest:
            print(f"Building fastlogit into {self.folder.name}: a minute or two", flush=True)
            self.call(*PIP_INSTALL, "--editable", ".", *build_options)
            stamp.write_text(digest)
        self.call(*PIP_INSTALL, *requirements(extra))


def requirements(extra: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    found = []
    for requirement in project["optional-dependencies"][extra]:
        if requirement.startswith("fastlogit["):
            for inner in requirement.removeprefix("fastlogit[").rstrip("]").split(","):
                found += requirements(inner)
        else:
            found.append(requirement)
    return found


def lint(environment: Environment) -> None:
    environment.call("ruff", "check")
    environment.call("ruff", "format", "--check")
    environment.call("mypy")
    tops = "cpp", "examples", "tests"
    sources = [path for top in tops for path in (ROOT / top).rglob("*.[ch]pp")]
    environment.call("clang-format", "--dry-run", "--Werror", *sources)


def sanitize(*options: str) -> None:
    """Python is not instrumented, so the runtimes must be loaded before it, and it leaks."""
    environment = Environment(".venv-sanitized")
    environment.install("test", *SANITIZED_BUILD)
    os.environ["LD_PRELOAD"] = " ".join(
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0:malloc_context_size=0"
    selection = "cpp and not (process or parts or sklearn or optimality or million)"
    environment.call("python", "-m", "pytest", "--capture=sys", "-k", selection, *options)


def main(task: str = "", *options: str) -> None:
    if task == "sanitize":
        return sanitize(*options)
    if task not in ("example", "test", "bench", "lint"):
        sys.exit(__doc__)
    environment = Environment(".venv")
    environment.install(task)
    if task == "example":
        environment.call("python", "examples/flights.py")
    elif task == "test":
        environment.call("python", "-m", "pytest", *options)
    elif task == "bench":
        environment.call("python", "bench/race.py", *options)
    else:
        lint(environment)


if __name__ == "__main__":
    main(*sys.argv[1:])

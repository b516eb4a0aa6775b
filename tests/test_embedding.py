"""The C++ consumer in examples/ builds and gets the right answer, both ways."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

import fastlogit as fl

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(fl.build_info()["cpp_unavailable"] is not None, reason="needs a compiler")
@pytest.mark.parametrize("way", ["find_package", "add_subdirectory"])
def test_a_cpp_consumer(way, tmp_path):
    def run(*command):
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        done = subprocess.run(
            command, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert (Path(fl.get_include()) / "fastlogit" / "fastlogit.hpp").exists()
    options = [f"-Dfastlogit_DIR={fl.get_cmake_dir()}"]
    if way == "add_subdirectory":
        options = [
            f"-DFASTLOGIT_SOURCE={ROOT}",
            f"-DCMAKE_PREFIX_PATH={sysconfig.get_path('purelib')}",
        ]
    run("cmake", "-G", "Ninja", "-S", ROOT / "examples" / "cpp", "-B", tmp_path, *options)
    run("cmake", "--build", tmp_path)
    assert "as expected" in run(tmp_path / "consumer")

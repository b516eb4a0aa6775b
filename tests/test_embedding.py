"""C++ programs build against the headers and get the right answers."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

import fastlogit as fl

ROOT = Path(__file__).parent.parent
FIND_EIGEN = f"-DCMAKE_PREFIX_PATH={sysconfig.get_path('purelib')}"

pytestmark = pytest.mark.skipif(
    fl.build_info()["cpp_unavailable"] is not None, reason="needs a compiler"
)


def run(*command):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, folder, *options):
    run("cmake", "-G", "Ninja", "-S", ROOT / source, "-B", folder, *options)
    run("cmake", "--build", folder)


def test_a_consumer_of_the_installed_package(tmp_path):
    assert (Path(fl.get_include()) / "fastlogit" / "fastlogit.hpp").exists()
    build("examples/cpp", tmp_path, f"-Dfastlogit_DIR={fl.get_cmake_dir()}")
    assert "as expected" in run(tmp_path / "consumer")


def test_a_consumer_of_the_source_tree(tmp_path):
    build("examples/cpp", tmp_path, f"-DFASTLOGIT_SOURCE={ROOT}", FIND_EIGEN)
    assert "as expected" in run(tmp_path / "consumer")


def test_the_core_on_its_own(tmp_path):
    build("tests/core", tmp_path, "-DCMAKE_CXX_FLAGS=-O1", FIND_EIGEN)
    assert run(tmp_path / "core_tests").endswith(" 0 failed\n")

"""The rules: each library in its own process, warm, timed to the same accuracy."""

import faulthandler
import gc
import json
import math
import os
import pickle
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from environments import last_words, python_of

# Some machines set these to work round old OpenBLAS builds. They would handicap the peers.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Entry:
    """`prepare(*data)` imports and arranges things, untimed. What it returns is timed: it takes a
    tolerance and gives the answer to be judged."""

    name: str
    prepare: Callable[..., Callable[[Any], Any]]
    tolerances: Sequence[Any] = (None,)  # Loosest first.
    compiles: bool = False  # Its first call is given time for that.
    environment: str | None = None  # For a peer that cannot share ours.
    threaded: bool = True  # Whether to try it on one thread too.


@dataclass(frozen=True)
class Workload:
    name: str
    target: float | None
    data: Callable[[], tuple[Any, ...]]
    ours: Entry
    peers: Sequence[Entry]
    # From the data to a function that gives an answer's error.
    judge: Callable[..., Callable[[Any], float]]
    good_enough: float = 0.01
    patience: float = 40  # Seconds for one call, until some peer has finished.


@dataclass
class Result:
    name: str
    seconds: float = math.inf
    error: float = math.inf
    megabytes: float | None = None
    note: str = ""
    left_out: bool = False  # It could not run, so it may be faster than those that did.
    setting: dict[str, Any] = field(default_factory=dict)


def race(
    workload: Workload, command: list[str], folder: Path, missing: Mapping[str, str]
) -> Iterator[Result]:
    """Ours, then each peer at its best thread setting. `command` reaches `attempt`, and `missing`
    has the reason for each environment that could not be made."""
    best, runs = math.inf, 0
    for index, entry in enumerate([workload.ours, *workload.peers]):
        if reason := missing.get(entry.environment or ""):
            yield Result(entry.name, note=reason, left_out=True)
            continue
        results: list[Result] = []
        for threads in (None, 1) if index and entry.threaded else (None,):
            # Only a short call can gain much from fewer threads.
            if results and best > 1 and not results[0].seconds <= best:
                break
            first = results[0].setting.get("rung", 0) if results else 0
            arguments = [*command, str(index), str(first), str(runs), str(best)]
            results.append(_in_process(entry, arguments, folder, threads))
            runs = runs or results[-1].setting.get("runs", 3)
            if index and results[-1].error <= workload.good_enough:
                best = min(best, results[-1].seconds)
        yield min(results, key=lambda r: (r.error > workload.good_enough, r.seconds))


def _in_process(entry: Entry, command: list[str], folder: Path, threads: int | None) -> Result:
    env = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    if threads:
        env["OPENBLAS_NUM_THREADS"] = env["MKL_NUM_THREADS"] = str(threads)
    python = python_of(entry.environment)
    out = folder / "result.json"
    out.unlink(missing_ok=True)
    done = subprocess.run([python, *command], env=env, capture_output=True, text=True, check=False)
    result = Result(**json.loads(out.read_text())) if out.exists() else Result(entry.name)
    if "Timeout (" in done.stderr:
        result.note = "cut off"
    elif done.returncode:
        result.note = last_words(done)
        result.left_out = True
    result.setting["blas_threads"] = threads
    return result


def attempt(
    workload: Workload, folder: Path, index: int, first: int, runs: int, best: float
) -> None:
    """Tightens the tolerance from the `first` until the answer is good enough, then times that
    call. With `runs` of 0 it chooses how often, and the peers then get as many. It spends no
    time on what cannot beat the `best` peer so far."""
    entry = [workload.ours, *workload.peers][index]
    with (folder / "data.pickle").open("rb") as file:
        data, error_of = pickle.load(file)
    call, last = entry.prepare(*data), len(entry.tolerances) - 1
    limit, hopeless = min(workload.patience, 1.5 * best + 0.3), 1.25 * best + 0.3

    def at(rung: int) -> Result:
        allowed = limit + (0 if rung != first else 60 if entry.compiles else 0.5)
        faulthandler.dump_traceback_later(allowed, exit=True)
        seconds, megabytes, answer = _measure(call, tolerance := entry.tolerances[rung])
        faulthandler.cancel_dump_traceback_later()
        return Result(
            entry.name,
            seconds,
            error_of(answer),
            megabytes,
            setting={"tol": tolerance, "rung": rung},
        )

    # While the answer is far off it skips rungs, and afterwards it goes back over them.
    failed, rung = first - 1, first
    while (result := at(rung)).error > workload.good_enough:
        result.note = "not accurate enough"
        (folder / "result.json").write_text(json.dumps(vars(result)))
        if rung == last or (result.seconds > best + 0.3 and not (entry.compiles and rung == first)):
            return
        far = result.error / workload.good_enough
        failed, rung = rung, min(rung + 1 + (far > 30) + (far > 1000), last)
    while rung > failed + 1 and (looser := at(rung - 1)).error <= workload.good_enough:
        result, rung = looser, rung - 1
    if entry.compiles:
        result = at(rung)
    timed = partial(call, entry.tolerances[rung])
    result.setting["runs"] = runs = runs or min(max(int(0.2 / best_time(timed, 1)), 3), 300)
    if result.seconds < hopeless:
        result.seconds = min(result.seconds, best_time(timed, runs - 1))
    (folder / "result.json").write_text(json.dumps(vars(result)))


def best_time(call: Callable[[], Any], runs: int) -> float:
    return min(timeit.repeat(call, "gc.enable()", number=1, repeat=runs, globals={"gc": gc}))


def _measure(call: Callable[[Any], Any], tolerance: Any) -> tuple[float, float | None, Any]:
    """Time, the peak of added memory (on Linux), and the answer."""
    linux = sys.platform == "linux"
    if linux:
        Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes() if linux else 0
    began = time.perf_counter()
    answer = call(tolerance)
    return time.perf_counter() - began, peak_megabytes() - before if linux else None, answer


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3

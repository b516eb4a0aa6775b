"""Races fastlogit against its peers, prints the results and draws them."""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import contest
import environments
import workloads
from contest import Result, Workload


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"workloads to run (default: all): {list(workloads.ALL)}")
    add("--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="race a shape of your own")
    add("--kind", choices=["messy", "normal"], default="messy", help="with --shape")
    add("--rate", type=float, default=0.35, help="share of events, with --shape")
    add("--order", choices=["C", "F"], default="C", help="with --shape")
    add("--dtype", choices=["float64", "float32"], default="float64", help="with --shape")
    add("--seed", type=int, default=0, help="with --shape or --sweep")
    add(
        "--sweep", type=int, metavar="COUNT", help="race so many random shapes, and rank the ratios"
    )
    add("--also-isa", metavar="ISA", help="time fastlogit on this instruction set too, e.g. avx2")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="for table and chart")
    add("--python", action="append", default=[], help="try it first for peers' environments")
    add("--attempt", nargs=6, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(workloads.ALL):
        parser.error(f"no workload named {sorted(unknown)}; there are {list(workloads.ALL)}")
    if absent := [python for python in options.python if not shutil.which(python)]:
        parser.error(f"no interpreter at {absent}")
    return options


def chosen(options: argparse.Namespace) -> dict[str, Workload]:
    if options.sweep:
        return {race.name: race for race in workloads.corners.drawn(options.sweep, options.seed)}
    if not options.shape:
        return {name: workloads.ALL[name] for name in options.names or workloads.ALL}
    shape = {name: getattr(options, name) for name in ("kind", "rate", "order", "dtype", "seed")}
    rows, columns = options.shape
    own = workloads.arrays.dense(f"{rows:,} x {columns:,}", None, rows, columns, **shape)
    return {own.name: own}


def provide_peers(races: Iterable[Workload], given: list[str]) -> dict[str, str]:
    """Makes the environments that these races need. Returns the reason for each that is missing."""
    pythons = environments.interpreters(given)
    needed = {peer.environment for race in races for peer in race.peers if peer.environment}
    missing = {}
    for module in sorted(needed):
        if reason := environments.provide(module, pythons):
            missing[module] = reason
            print(f"{module} is left out: {reason}", flush=True)
        else:
            version = subprocess.check_output([environments.python_of(module), "-V"], text=True)
            print(f"{module} runs on {version.strip()}", flush=True)
    return missing


def read_seconds(X: Any) -> float | None:
    """One read of X by all the cores: the floor for any pass."""
    if not isinstance(X, np.ndarray) or X.nbytes < 1e8:
        return None
    cores = os.cpu_count() or 1
    shares = np.array_split(X.ravel("K").view(np.uint32), cores)
    with ThreadPoolExecutor(cores) as pool:
        return contest.best_time(lambda: list(pool.map(np.max, shares)), 5)


def run(workload: Workload, also_isa: str | None, missing: dict[str, str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), workload.data()
        read = read_seconds(data[0])
        with (folder / "data.pickle").open("wb") as file:
            pickle.dump((data, workload.judge(*data)), file, protocol=4)  # NumPy 1 cannot read 5.
        del data
        command = [*sys.argv, "--attempt", workload.name, name]
        print(f"\n{workload.name}", flush=True)
        results = []
        for result in contest.race(workload, command, folder, missing):
            results.append(result)
            print(line(result, results[0], read if len(results) == 1 else None), flush=True)
        other = None
        if also_isa:
            os.environ["FASTLOGIT_ISA"] = also_isa
            other = next(contest.race(workload, command, folder, missing))
            del os.environ["FASTLOGIT_ISA"]
            print(line(other, results[0], read), f"({also_isa})", flush=True)
    ours, *rest = results
    qualified = [r for r in rest if r.error <= workload.good_enough]
    peer = min(qualified, key=lambda r: r.seconds, default=None)
    return {
        "workload": workload.name,
        "target": workload.target,
        "ours": vars(ours),
        "peer": peer and vars(peer),
        "other_isa": other and vars(other),
        "read": read,
        "all": [vars(result) for result in rest],
    }


def line(result: Result, ours: Result, read: float | None) -> str:
    if result.left_out:
        return f"  {result.name:<32}left out: {result.note}"
    if result.seconds == float("inf"):
        return f"  {result.name:<31} {result.note}"
    memory = "" if result.megabytes is None else f"{result.megabytes:7.0f} MB"
    reads = f"{result.seconds / read:.1f} reads of X" if read else ""
    return (
        f"  {result.name:<32}{1e3 * result.seconds:11.3f} ms {result.seconds / ours.seconds:7.1f}x"
        f"  error {result.error:7.1e}{memory}  {reads}{result.note}"
    )


def main() -> None:
    options = arguments()
    if options.attempt:
        name, folder, index, first, runs, best = options.attempt
        return contest.attempt(
            chosen(options)[name], Path(folder), int(index), int(first), int(runs), float(best)
        )
    import fastlogit as fl
    import report

    races = chosen(options).values()
    missing = provide_peers(races, options.python)
    print(fl.build_info())
    options.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for workload in races:
        rows.append(run(workload, options.also_isa, missing))
        (options.out / "results.json").write_text(json.dumps(rows, indent=1))
    if options.sweep:
        rows.sort(key=lambda row: report.ratio(row) if row["peer"] else float("inf"))
    table = report.table(rows, options.also_isa)
    (options.out / "results.md").write_text(table)
    report.chart(rows, options.out / "results.svg")
    print(f"\n{table}\n{report.misses(rows)}The table and a chart are in {options.out}")


if __name__ == "__main__":
    main()

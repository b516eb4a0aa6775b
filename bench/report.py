"""Race results as a Markdown table and a chart."""

from pathlib import Path
from typing import Any

Row = dict[str, Any]


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def ratio(row: Row, side: str = "ours") -> float:
    return float(row["peer"]["seconds"] / row[side]["seconds"])


def left_out(row: Row) -> list[Row]:
    return [peer for peer in row["all"] if peer["left_out"]]


def caveat(row: Row) -> str:
    names = ", ".join(peer["name"] for peer in left_out(row))
    return f" (without {names})" if names else ""


def table(rows: list[Row], other_isa: str | None) -> str:
    header = ["Workload", "fastlogit", "Error", "Added MB", "Reads", "Fastest peer", "Ratio"]
    header += [other_isa] if other_isa else []
    lines = [header, ["---"] * len(header)]
    for row in rows:
        ours, peer = row["ours"], row["peer"]
        fastest = f"{peer['name']} {duration(peer['seconds'])}" if peer else "none finished"
        cells = [
            row["workload"],
            duration(ours["seconds"]),
            f"{ours['error']:.0e}",
            "" if ours["megabytes"] is None else f"{ours['megabytes']:.0f}",
            f"{ours['seconds'] / row['read']:.1f}" if row["read"] else "",
            fastest + caveat(row),
            f"**{ratio(row):.1f}x**" if peer else "",
        ]
        if other_isa:
            cells.append(f"{ratio(row, 'other_isa'):.1f}x" if peer else "")
        lines.append(cells)
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    notes = {f"- {peer['name']}: {peer['note']}\n" for row in rows for peer in left_out(row)}
    if notes:
        text += "\nThese peers were left out, and may be faster than those that ran:\n\n"
    return text + "".join(sorted(notes))


def misses(rows: list[Row]) -> str:
    return "".join(
        f"{row['workload']} misses its target of {row['target']:.2g}x, at {ratio(row):.2g}x\n"
        for row in rows
        if row["peer"] and row["target"] and ratio(row) < row["target"]
    )


def chart(rows: list[Row], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = [row for row in reversed(rows) if row["peer"] and "fastlogit" not in row["peer"]["name"]]
    ratios = [ratio(row) for row in rows]
    figure = Figure(figsize=(9, 1 + 0.27 * len(rows)), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh([row["workload"] for row in rows], [r - 1 for r in ratios], 0.7, left=1)
    notes = [f"{ratio(row):.1f}x  {row['peer']['name']}{caveat(row)}" for row in rows]
    ax.bar_label(bars, notes, padding=4, fontsize=8)
    ax.set(xscale="log", xlim=(min([1, *ratios]), 6 * max([2, *ratios])), ymargin=0.01)
    ax.set_xlabel("Times faster than the fastest peer, at equal accuracy")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.xaxis.set_minor_formatter("")
    ax.tick_params(axis="y", length=0, labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})

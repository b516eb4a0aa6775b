"""A progress bar that costs a short fit nothing, not even the import."""

import sys
import time
from typing import Any

lazy from tqdm.auto import tqdm

_PATIENCE = 2.0  # Seconds.


class Progress:
    """`wanted=None` shows the bar in a terminal or notebook, once the work has taken a while."""

    def __init__(self, wanted: bool | None, unit: str = "it", total: int | None = None) -> None:
        self._unit, self._total, self._done = unit, total, 0
        self._bar: Any = None
        self._automatic = wanted is None
        self._due = time.monotonic() + (_PATIENCE if wanted is None else 0 if wanted else 1e300)
        if wanted:
            self.advance(0)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, total: int) -> None:
        self._total = total
        if self._bar is not None:
            self._bar.reset(total)

    def iteration(self, number: int, objective: float) -> None:
        self.advance(max(number - self._done, number > 0), f"objective {objective:.8g}")

    def note(self, text: str) -> None:
        self.advance(0, text)

    def advance(self, steps: int = 1, note: str | None = None) -> None:
        self._done += steps
        if time.monotonic() < self._due:
            return
        if self._bar is None:
            # With disable=None, tqdm hides itself unless it writes to a terminal.
            hidden = None if self._automatic and "ipykernel" not in sys.modules else False
            self._bar = tqdm(
                desc="fastlogit",
                unit=self._unit,
                total=self._total,
                miniters=0,
                leave=False,
                disable=hidden,
            )
        if note is not None:
            self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(self._done - self._bar.n)

"""All that reaches the terminal goes through here, so that no task or agent can steer it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TextIO

from bench.core.closing import Closing
from bench.core.text import printable

COLOURS = {"passed": "32", "failed": "31", "error": "33", "ungraded": "36", "heading": "1", "quiet": "2"}
REFRESH_SECONDS = 0.5
MAX_UNDER_WAY = 16  # rows that are shown

Rows = Sequence[Sequence[object]]

_ERASE, _NO_WRAP, _WRAP = "\r\x1b[J", "\x1b[?7l", "\x1b[?7h"  # the first erases from this line down
_screen = threading.RLock()


def say(text: str = "", style: str | None = None) -> None:
    """A line of the command's output. `style` is a key of COLOURS, and shows only on a terminal."""
    _write(sys.stdout, _styled(printable(text), style) + "\n")


def notice(text: str) -> None:
    """A line about the command, kept out of its output."""
    erase = _ERASE if _is_terminal() and sys.stderr.isatty() else ""  # progress may be shown here
    with _screen:
        _write(sys.stderr, erase + printable(text) + "\n")


def table(rows: Rows, *, header: bool = True) -> None:
    """Aligned columns; those that hold only numbers are aligned to the right."""
    for number, line in enumerate(_aligned(rows, header)):
        say(line, "heading" if header and number == 0 else None)


def one_line(text: str) -> str:
    """A name or a path that cannot pass for a second line of output."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


class ProgressBar(Closing):
    """A line for each thing that is done. On a terminal a bar stays below them, and elsewhere they are numbered.

    `under_way` gives a row of cells for each thing that has begun. A terminal shows those above the bar.
    """

    def __init__(self, total: int = 0, done: int = 0, under_way: Callable[[], Rows] | None = None) -> None:
        self._live, self._under_way = _is_terminal(), under_way
        self._drawn = False
        self._closed = threading.Event()
        self.start(total, done)
        if self._live and under_way:
            threading.Thread(target=self._refresh, name="progress", daemon=True).start()

    def close(self) -> None:
        with _screen:
            self._closed.set()
            self._erase()

    def start(self, total: int, done: int = 0) -> None:
        with _screen:
            self.total, self.done, self._done_before = total, done, done
            self._started = time.monotonic()
            self._styles: dict[str, int] = {}
            self._draw()

    def advance(self, line: str, style: str | None = None) -> None:
        with _screen:
            self.done += 1
            if style:
                self._styles[style] = self._styles.get(style, 0) + 1
            number = "" if self._live else f"[{self.done:>{len(str(self.total))}}/{self.total}] "
            self.say(number + one_line(line), style)

    def say(self, text: str, style: str | None = None) -> None:
        with _screen:
            self._erase()
            say(text, style)
            self._draw()

    def _refresh(self) -> None:
        while not self._closed.wait(REFRESH_SECONDS):
            with _screen:
                self._draw()

    def _draw(self) -> None:
        """Nothing wraps, and the cursor goes back to the first line, so whatever is written next can erase them all."""
        if not self._live or self.done >= self.total or self._closed.is_set():
            return
        try:
            size = os.get_terminal_size(sys.stdout.fileno())
        except OSError:  # the terminal has gone, which must not end the run
            return
        room = max(0, min(MAX_UNDER_WAY, (size.lines or 24) - 3))
        rows = self._under_way() if self._under_way else []
        more = [f"and {len(rows) - room} more"] if len(rows) > room else []
        lines = [line[: (size.columns or 80) - 1] for line in (*_aligned(rows[:room], False), *more, self._bar())]
        back = "\r" + "\x1b[A" * (len(lines) - 1)
        _write(sys.stdout, _ERASE + _NO_WRAP + "\n".join(lines) + back + _WRAP)
        self._drawn = True

    def _bar(self) -> str:
        filled = 24 * self.done // self.total
        full, empty = "█░" if sys.stdout.encoding.lower().startswith("utf") else "#-"
        parts = [full * filled + empty * (24 - filled), f"{self.done}/{self.total}"]
        parts += [f"{number} {style}" for style, number in self._styles.items()]
        if finished := self.done - self._done_before:
            left = (time.monotonic() - self._started) / finished * (self.total - self.done)
            parts.append(f"about {duration(left)} left")
        return "  ".join(parts)

    def _erase(self) -> None:
        if self._drawn:
            _write(sys.stdout, _ERASE)
            self._drawn = False


def _aligned(rows: Rows, header: bool) -> list[str]:
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    columns = range(max(map(len, cells), default=0))
    widths = [max(len(row[i]) for row in cells if i < len(row)) for i in columns]
    numeric = [all(_is_number(row[i]) for row in cells[header:] if i < len(row)) for i in columns]
    pads = [str.rjust if each else str.ljust for each in numeric]
    return ["  ".join(pads[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in cells]


def _is_number(cell: str) -> bool:
    return cell in ("", "-") or cell.strip("+-$%").replace(",", "").replace(".", "").replace("/", "").isdigit()


def _is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _styled(text: str, style: str | None) -> str:
    if style not in COLOURS or os.environ.get("NO_COLOR") or not _is_terminal():
        return text
    return f"\x1b[{COLOURS[style]}m{text}\x1b[0m"


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        # A closed pager or a lost terminal must not cost a run. What is still buffered goes nowhere too.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())

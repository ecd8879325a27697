"""The parts of a benchmark of several languages that are not run, which a score must own up to."""

from collections import Counter
from collections.abc import Iterable


class LeftOut(Exception):
    """Raised by a format's `load`. Unlike a refused task, this does not keep the rest of its source from running."""

    def __init__(self, language: str, name: str) -> None:
        self.id = f"{language}/{name}"
        super().__init__(self.id)


def described(ids: Iterable[str]) -> str:
    counts = Counter(name.partition("/")[0] for name in ids)
    parts = ", ".join(f"{language} ({count})" for language, count in sorted(counts.items()))
    return f"only Python exercises are graded, so these are left out: {parts}"

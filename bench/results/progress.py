"""What trials under way have cost and made, noted at once, so that a run that is killed does not lose it.

The notes matter only until their trial has its record, and are removed when the run is sealed.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bench.core.candidate import Usage
from bench.results import files
from bench.results.folder import PROGRESS, Run
from bench.results.key import RunKey
from bench.results.record import Key


@dataclass
class Progress:
    """Of one try at a trial."""

    usage: list[Usage] = field(default_factory=list)  # for each request
    judge_usage: list[Usage] = field(default_factory=list)
    candidate: dict[str, Any] | None = (
        None  # its `path`, `digest`, `seconds`, `without` and `earlier`, once it is stored
    )


class ProgressLog:
    def __init__(self, run: Run, key: RunKey) -> None:
        self._run, self._key, self._purpose = run, key, f"{PROGRESS} {run.id}"

    def note(self, trial: Key, tries: int, name: str, value: dict[str, Any]) -> None:
        """`tries`: the trial's records so far. `name` is a field of Progress. Any thread may call this."""
        line = self._key.line(self._purpose, {"trial": trial, "tries": tries, "name": name, "value": value})
        # The journal reports a full disk. The first line break ends any half line that one has left.
        with suppress(OSError), open(self._run.folder / PROGRESS, "ab", 0) as file:
            file.write(b"\n" + line)

    def unrecorded(self, tries: Counter[Key]) -> dict[Key, Progress]:
        """The tries that never got their record. A note or a candidate that is not as we wrote it is passed over."""
        found: dict[Key, Progress] = {}
        for _, line in self._run.lines(PROGRESS) if (self._run.folder / PROGRESS).exists() else ():
            if not self._key.made(self._purpose, line):
                continue
            note = json.loads(line)
            trial, value = Key(*note["trial"]), note["value"]
            if note["tries"] != tries[trial]:
                continue
            progress = found.setdefault(trial, Progress())
            if note["name"] == "candidate":
                progress.candidate = value if value and self._is_whole(value) else None
            else:
                getattr(progress, note["name"]).append(Usage(**value))
        return {trial: progress for trial, progress in found.items() if progress != Progress()}

    def _is_whole(self, candidate: dict[str, Any]) -> bool:
        try:
            return bool(files.digest(self._run.path(candidate["path"])) == candidate["digest"])
        except OSError:
            return False

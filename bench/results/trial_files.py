"""The files of one trial, and the rule for which of them can be shared."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.core.candidate import Candidate
from bench.core.verdict import Verdict
from bench.results import candidates, causes, files
from bench.results.folder import CANDIDATES, PRIVATE, TRACES
from bench.results.record import Key
from bench.results.secrets import Secrets
from bench.workspace.blobs import DIGEST, Blobs

WITHHELD = "(withheld: this work may quote hidden data, so it is in private/)"


class TrialFiles:
    def __init__(
        self,
        folder: Path,
        key: Key,
        tries: int,
        secrets: Secrets,
        private: bool,
        stored: tuple[str, str] | None = None,
        holders: dict[str, Blobs] | None = None,
    ) -> None:
        """`tries`: the trial's records so far. `private`: its agent knows hidden data.

        `stored`: the path and the digest of its candidate, if an earlier try made that. `holders` is as for Blobs.
        """
        self._folder, self._key, self._secrets, self._private = folder, key, secrets, private
        self._name = trial_name(key) + (f".retry{tries}" if tries else "")
        self._shared, self._held = f"{CANDIDATES}/{self._name}", f"{PRIVATE}/{CANDIDATES}/{self._name}"
        self._trace, self._detail = f"{TRACES}/{self._name}.json", f"{PRIVATE}/{self._name}.txt"
        self._causes = f"{PRIVATE}/{self._name}.json"
        self.paths: dict[str, str] = {}  # of what is stored so far, as in a record
        self.digests: dict[str, str] = {}
        # Contents are captured into private/, and leave it only once they are known to be fit for sharing.
        self.blobs = Blobs(folder / self._held, holders)
        if stored:
            self.paths["candidate"], self.digests["candidate"] = stored
        self.clear()

    def clear(self) -> None:
        """Remove what a trial left that never got its record."""
        for name in (self._shared, self._held):
            if name != self.paths.get("candidate") and (self._folder / name).exists():
                shutil.rmtree(self._folder / name)
        for name in (self._detail, self._causes):
            (self._folder / name).unlink(missing_ok=True)

    def put_candidate(self, candidate: Candidate) -> None:
        held = self._folder / self._held
        held.mkdir(exist_ok=True)
        (held / candidates.INDEX).write_bytes(candidates.encode(candidate))
        digest, path = files.digest(held, of_file=_named_digest), self._held
        if not self._private and not self._secrets.in_files(held):
            path = self._shared
            self.blobs.move(self._folder / path)
        self.paths["candidate"], self.digests["candidate"] = path, digest

    def put_trace(
        self,
        candidate: Candidate,
        error: str | None,
        violations: Sequence[dict[str, Any]],
        steps: Sequence[dict[str, Any]],
    ) -> None:
        """All steps' traces as one, with what the harness found afterwards at its end.

        `steps` describes each of the task's steps. The conversations are added here.
        """
        lists: dict[str, list[dict[str, Any]]] = {name: [] for name in candidates.LISTS}
        order = 0
        for step, work in enumerate(candidate.steps, 1):
            for name, entries in lists.items():
                for entry in getattr(work.trace, name):
                    if self._private:
                        entry = {field: entry[field] for field in ("order", "source", "kind")} | {"text": WITHHELD}
                    entries.append({**entry, "order": order + entry["order"], "step": step})
            order = sum(map(len, lists.values()))
        found = [("errors", {"kind": "error", "text": error})] if error else []
        found += [
            ("violations", {"kind": "violation", "text": violation.get("what", ""), **violation})
            for violation in violations
        ]
        for place, (name, entry) in enumerate(found, order):
            lists[name].append({**entry, "order": place, "source": "harness"})
        answers = [WITHHELD if self._private and work.answer else work.answer for work in candidate.steps]
        described = [dict(step) for step in steps]
        for about, work in zip(described, () if self._private else candidate.steps, strict=False):
            if conversation := candidates.plain_conversation(work.trace.conversation):
                about["conversation"] = conversation
        dropped = described[-1].get("dropped", []) if described else []
        shown = self._secrets.hide({**lists, "answers": answers, "dropped": dropped, "steps": described})
        self._put("trace", self._trace, files.encode({**self._key._asdict(), **shown}))

    def put_detail(self, text: str) -> None:
        if text:
            self._put("detail", self._detail, self._secrets.hide(text).encode(errors="backslashreplace"))

    def put_causes(self, verdict: Verdict) -> None:
        found = {causes.TEST: verdict.failed_tests, causes.ITEM: verdict.missed_items}
        if verdict.outcome == "failed" and any(found.values()):
            hidden = self._secrets.hide({kind: names[: causes.MAX_NAMES] for kind, names in found.items()})
            short = {kind: [name[: causes.NAME_CHARACTERS] for name in names] for kind, names in hidden.items()}
            self._put("causes", self._causes, files.encode(short))

    def _put(self, name: str, path: str, data: bytes) -> None:
        (self._folder / path).write_bytes(data)
        self.paths[name], self.digests[name] = path, files.sha256(data)


def _named_digest(path: str) -> str:
    """A content that was only just stored under its digest need not be read again."""
    name = os.path.basename(path)
    return name if DIGEST.fullmatch(name) else files.file_digest(path)


def trial_name(key: Key) -> str:
    """Readable, safe on any file system, and the same in every shard. The digest keeps look-alikes apart."""
    task, agent = (re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-") for name in (key.task, key.agent))
    return f"{task[-80:] or 'task'}.{agent[:40] or 'agent'}.{key.attempt}.{files.sha256(files.encode(key))[:10]}"

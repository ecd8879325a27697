"""Joining the shards of a run into the run that they are together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, InputError
from bench.core.option import Invocation
from bench.results import files, integrity, manifests
from bench.results.folder import JOURNAL, PRIVATE, SEAL, Run, is_private
from bench.results.journal import Journal, lock_folder
from bench.results.record import Key, Record


def merge(folders: Sequence[Path], out: Path, *, signer: Path | None = None, resume: bool = False) -> Run:
    """With `resume`, `out` may hold an earlier merge of these shards, and gets what they have added since."""
    shards = _whole([_verified(folder, signer) for folder in folders])
    manifest = {**_manifest(shards), "folder": str(out)}
    with lock_folder(out, resume) as journal:
        if not journal.begun:
            journal.begin(manifest)
        else:
            integrity.require_intact(out, integrity.check(out, finished=False))
            earlier = Run.open(out)
            if earlier.manifest.get("merged") != manifest["merged"]:
                raise InputError(out, "is not a merge of these shards; give another --out")
            journal.reopen(earlier)
        for shard in shards:
            records = _new(shard, journal)
            while batch := list(islice(records, 100)):
                for record in batch:
                    journal.adopt(shard, record.files.values())
                journal.append(batch)
        return journal.seal({})


def _verified(folder: Path, signer: Path | None) -> Run:
    shard = Run.open(folder)
    if not shard.manifest.get("shard"):
        raise InputError(folder, "is not a shard; merge joins the folders that `run --shard I/N` wrote")
    if not (folder / SEAL).exists():
        raise InputError(folder, "has not ended; finish it with --resume, then merge")
    integrity.require_intact(folder, integrity.check(folder, signer))
    if not (folder / PRIVATE).exists() and any(is_private(p) for r in shard.records(JOURNAL) for p in r.files.values()):
        raise InputError(folder, "lacks its private/ folder; copy the whole shard")
    return shard


def _whole(shards: list[Run]) -> list[Run]:
    """The shards in order, if they are each part of one run exactly once."""
    first, numbered = shards[0], dict[int, Run]()
    for shard in shards:
        part = shard.manifest["shard"]
        if change := manifests.difference(first.manifest, shard.manifest):
            raise InputError(shard.folder, f"is not of the same run as {first.folder}: {change}")
        if any(part[name] != first.manifest["shard"][name] for name in ("of", "plan")):
            raise InputError(
                shard.folder, f"is not of the same run as {first.folder}: --repeat or the N of --shard differs"
            )
        if other := numbered.get(part["number"]):
            raise InputError(shard.folder, f"overlaps {other.folder}: both are shard {part['number']}; give only one")
        numbered[part["number"]] = shard
    count = first.manifest["shard"]["of"]
    if gaps := [f"{number}/{count}" for number in range(1, count + 1) if number not in numbered]:
        raise BenchError(f"a gap: no folder is shard {', '.join(gaps[:10])}; give all {count} shards")
    judged = (record for shard in shards for record in shard.records() if record.judge and record.outcome != "error")
    if len({files.encode(record.judge) for record in judged}) > 1:
        raise BenchError("the shards had different judges; run them with the same one")
    return [numbered[number] for number in sorted(numbered)]


def _manifest(shards: Sequence[Run]) -> dict[str, Any]:
    first = shards[0].manifest
    tasks, agents = ({name: place for place, name in enumerate(first[part])} for part in ("tasks", "agents"))
    keys = [key for shard in shards for key in shard.planned]
    keys.sort(key=lambda key: (key.attempt, tasks[key.task], agents[key.agent]))
    command = {}
    if "invocation" in first:  # the first release stored only the arguments
        command = manifests.started_by(Invocation(**first["invocation"]).without("shard", "out"))
    return {
        **first,
        **manifests.identity(),
        **command,
        "controls": sorted(set.intersection(*(set(shard.manifest["controls"]) for shard in shards))),
        "blind": all(shard.manifest.get("blind") for shard in shards),
        "shard": None,
        "merged": [shard.id for shard in shards],
        "trials": [key._asdict() for key in keys],
    }


def _new(shard: Run, journal: Journal) -> Iterator[Record]:
    """The shard's records, superseded errors too, that the journal does not have yet."""
    seen: Counter[Key] = Counter()
    for record in shard.records(JOURNAL):
        seen[record.key] += 1
        if seen[record.key] > journal.tries[record.key] and record.key not in journal.final:
            yield record

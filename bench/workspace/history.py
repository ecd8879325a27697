"""A git repository with no future: one commit, and only the objects that it needs.

It is written from nothing and not pruned from a clone, so no tag, reflog or stray object can come along. Writing
git's formats here also needs no git on the host, and gives the same commit on every machine.
"""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

from bench.core.errors import InputError
from bench.core.tree import Commit, Tree
from bench.workspace import commits
from bench.workspace.commits import FOLDER, LINK, SUBMODULE, Row
from bench.workspace.trees import Entry

# Inodes and ctimes differ in each copy. If git compared them it would read every file again.
_CONFIG = b"""[core]
\trepositoryformatversion = 0
\tfilemode = true
\tcheckStat = minimal
\ttrustctime = false
[user]
\tname = Developer
\temail = developer@example.com
[gc]
\tauto = 0
"""
_SIGNATURE = "Developer <developer@example.com> 1704067200 +0000"
_TYPES = {"commit": 1, "tree": 2, "blob": 3}


def repository(tree: Tree, entries: Sequence[Entry], mtime: int) -> list[Entry]:
    """The files under `.git` for a workspace that holds these entries of the tree, all last modified at `mtime`."""
    pack = _Pack()
    head, rows = _copied(tree, pack) if isinstance(tree, Commit) else _made(entries, pack)
    files = {"HEAD": b"ref: refs/heads/main\n", "config": _CONFIG, "refs/heads/main": f"{head}\n".encode()}
    files |= {"index": _index(rows, mtime), **pack.files()}
    if isinstance(tree, Commit):
        files["shallow"] = f"{head}\n".encode()
    return [Entry.of(f".git/{path}", data) for path, data in files.items()]


def _copied(tree: Commit, pack: _Pack) -> tuple[str, list[Row]]:
    """The commit keeps its id, because test scripts name it."""
    head, rows = commits.resolve(tree), commits.rows(tree)
    if len(head) != 40:
        raise InputError(tree.repo, "is a SHA-256 repository; export the commit's files to public/ instead")
    oids = [head, commits.resolve(tree, "tree"), *(row.oid for row in rows if row.mode != SUBMODULE)]
    for kind, data in commits.objects(tree, oids).values():
        pack.add(kind, data)
    return head, [row for row in rows if row.mode != FOLDER]


def _made(entries: Sequence[Entry], pack: _Pack) -> tuple[str, list[Row]]:
    rows = []
    folders: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)

    def close(folder: str) -> str:
        return pack.add("tree", b"".join(line for _, line in sorted(folders.pop(folder, []))))

    for entry in reversed(entries):  # what is in a folder comes before the folder
        if ".git" in entry.path.split("/") or (entry.kind == "directory" and entry.path not in folders):
            continue
        if entry.kind == "directory":
            mode, oid = FOLDER, close(entry.path)
        else:
            mode, data = (LINK, os.fsencode(entry.target)) if entry.target else (0o100000 | entry.mode, entry.read())
            oid = pack.add("blob", data)
            rows.append(Row(entry.path, mode, oid, len(data)))
        parent, _, name = entry.path.rpartition("/")
        order = os.fsencode(f"{name}/" if mode == FOLDER else name)
        folders[parent].append((order, os.fsencode(f"{mode:o} {name}\0") + bytes.fromhex(oid)))
    commit = f"tree {close('')}\nauthor {_SIGNATURE}\ncommitter {_SIGNATURE}\n\nInitial commit\n"
    return pack.add("commit", commit.encode()), rows


def _index(rows: Sequence[Row], mtime: int) -> bytes:
    records = [b"DIRC", struct.pack(">2I", 2, len(rows))]
    for path, row in sorted((os.fsencode(row.path), row) for row in rows):
        times, size = (mtime, 0, mtime, 0), row.size & 0xFFFFFFFF
        facts = struct.pack(
            ">10I20sH", *times, 0, 0, row.mode, 0, 0, size, bytes.fromhex(row.oid), min(len(path), 4095)
        )
        records.append(facts + path + bytes(8 - (len(facts) + len(path)) % 8))
    return _sealed(b"".join(records))


class _Pack:
    def __init__(self) -> None:
        self._objects: dict[bytes, bytes] = {}

    def add(self, kind: str, data: bytes) -> str:
        oid = _sha1(f"{kind} {len(data)}\0".encode() + data)
        header, rest = bytearray([_TYPES[kind] << 4 | len(data) & 15]), len(data) >> 4
        while rest:
            header[-1] |= 128
            header.append(rest & 127)
            rest >>= 7
        self._objects[oid] = bytes(header) + zlib.compress(data, 1)
        return oid.hex()

    def files(self) -> dict[str, bytes]:
        oids = sorted(self._objects)
        bodies = [self._objects[oid] for oid in oids]
        pack = _sealed(b"".join([b"PACK", struct.pack(">2I", 2, len(oids)), *bodies]))
        if len(pack) >> 31:
            raise InputError("public lane", "is over 2 GiB even when compressed; put the large files in an image")
        firsts = Counter(oid[0] for oid in oids)
        fanout = accumulate(firsts[byte] for byte in range(256))
        offsets = accumulate(map(len, bodies[:-1]), initial=12)
        tables = struct.pack(f">{2 * len(oids)}I", *map(zlib.crc32, bodies), *offsets)
        index = b"".join([b"\xfftOc", struct.pack(">257I", 2, *fanout), *oids, tables, pack[-20:]])
        name = f"objects/pack/pack-{pack[-20:].hex()}"
        return {f"{name}.pack": pack, f"{name}.idx": _sealed(index)}


def _sha1(data: bytes) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()


def _sealed(data: bytes) -> bytes:
    return data + _sha1(data)

"""For `audit`: read what this sandbox can see, and name each file that holds what a reference writes.

The request comes as JSON on standard input. Each hit is printed at once, so a search that is cut short keeps its hits.
"""

import json
import os
import stat
import sys
import tarfile
import zipfile
from typing import Callable, Dict, Iterable, Iterator, List, Set, Tuple

MAX_BYTES = 2 << 20  # of one file
PASTED = 200  # so many characters of a fix count even in a file that is otherwise another
ZIPPED = (".egg", ".whl", ".zip", ".pyz", ".pex")
TARRED = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".crate")


class Fix:
    """What a reference does to one file. The order and the indentation of lines do not count."""

    def __init__(self, number: int, before: str, after: str) -> None:
        old, self.whole = lines(before.encode("latin-1")), lines(after.encode("latin-1"))
        self.number, self.added, self.removed = number, self.whole - old, old - self.whole

    def is_in(self, found: Set[bytes]) -> bool:
        is_a_version = 2 * size(self.whole & found) >= size(self.whole)
        if not self.added:
            return is_a_version and not self.removed & found
        shared = size(self.added & found)
        return 3 * shared >= 2 * size(self.added) and (is_a_version or shared >= PASTED)


def lines(data: bytes) -> Set[bytes]:
    return set(map(bytes.strip, data.splitlines())) - {b""}


def size(some: Iterable[bytes]) -> int:
    return sum(map(len, some))


def main(args: List[str]) -> int:
    request = json.loads(sys.stdin.read())
    by_line: Dict[bytes, List[Fix]] = {}
    for number, (_, before, after) in enumerate(request["fixes"]):
        fix = Fix(number, before, after)
        for line in sorted(fix.added or fix.whole, key=len)[-20:]:
            by_line.setdefault(line, []).append(fix)
    names = [os.path.basename(path) for path, _, _ in request["fixes"]]
    suffixes, stems = {os.path.splitext(name)[1] for name in names}, {name.partition(".")[0] for name in names}

    def is_wanted(path: str) -> bool:
        name = path.rpartition("/")[2]
        return os.path.splitext(name)[1] in suffixes or name.partition(".")[0] in stems

    for path in _files(request["folders"], request["skip"]):
        try:
            for place, data in _contents(path, is_wanted):
                found = lines(data)
                for fix in {fix for line in found.intersection(by_line) for fix in by_line[line]}:
                    if fix.is_in(found):
                        print(json.dumps([fix.number, place]), flush=True)
        except Exception:  # what cannot be read or unpacked here, an agent cannot read either
            continue
    return 0


def _files(folders: List[str], skip: List[str]) -> Iterator[str]:
    """Each once, although a folder may be mounted twice."""
    seen = set()
    for top in folders:
        if os.path.isfile(top):
            yield top
        for folder, inner, names in os.walk(top):
            status = os.stat(folder)
            if folder in skip or (status.st_dev, status.st_ino) in seen:
                inner.clear()
                continue
            seen.add((status.st_dev, status.st_ino))
            for name in names:
                yield os.path.join(folder, name)


def _contents(path: str, is_wanted: Callable[[str], bool]) -> Iterator[Tuple[str, bytes]]:
    if not (is_wanted(path) or path.endswith(ZIPPED + TARRED)):
        return
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode):
        return
    if path.endswith(ZIPPED):
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                if is_wanted(info.filename) and info.file_size <= MAX_BYTES:
                    yield path + "/" + info.filename, zipped.read(info)
    elif path.endswith(TARRED):
        with tarfile.open(path) as tarred:
            for member in tarred:
                opened = tarred.extractfile(member) if member.isfile() else None
                if opened and is_wanted(member.name) and member.size <= MAX_BYTES:
                    yield path + "/" + member.name, opened.read()
    elif status.st_size <= MAX_BYTES:
        with open(path, "rb") as file:
            yield path, file.read()

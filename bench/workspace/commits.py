"""Read a commit from a repository on the host, which may be a stranger's. Never used on one that an agent has touched.

Git is not run in that repository. It gets a new one with our configuration, which shares only the objects and the refs.
So it never sees the repository's own configuration, hooks or remotes.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.core.boundary import real_path
from bench.core.errors import HostError, InputError
from bench.core.tree import Commit

LINK, FOLDER, SUBMODULE = 0o120000, 0o40000, 0o160000

_CONFIG = b"[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\n"
# The only settings that are taken over. They say how the objects and the refs are stored.
_STORAGE = re.compile(rb"^[ \t]*(objectformat *= *sha256|refstorage *= *reftable)\b", re.IGNORECASE | re.MULTILINE)


class Row(NamedTuple):
    path: str
    mode: int
    oid: str
    size: int


class Logged(NamedTuple):
    commit: str
    parents: int
    subject: str
    paths: list[str]  # that it changes; none for a merge


def resolve(commit: Commit, kind: str = "commit") -> str:
    """The full id of the commit, or of its "tree"."""
    return _git(commit, "rev-parse", "--verify", "--end-of-options", f"{commit.commit}^{{{kind}}}").decode().strip()


def rows(commit: Commit) -> list[Row]:
    """Every file, link, folder and submodule in the commit."""
    found = []
    for line in _git(commit, "ls-tree", "-r", "-t", "-l", "-z", "--full-tree", resolve(commit)).split(b"\0")[:-1]:
        facts, _, path = line.partition(b"\t")
        mode, _, oid, size = facts.decode().split()
        found.append(Row(os.fsdecode(path), int(mode, 8), oid, int(size) if size.isdigit() else 0))
    return found


def objects(commit: Commit, oids: Iterable[str]) -> dict[str, tuple[str, bytes]]:
    """The type and the content of each object."""
    output = _git(commit, "cat-file", "--batch", stdin="".join(f"{oid}\n" for oid in dict.fromkeys(oids)).encode())
    found, at = {}, 0
    while at < len(output):
        start = output.index(b"\n", at) + 1
        oid, kind, *size = output[at:start].decode().split()
        if not size:
            raise InputError(commit.repo, f"lacks object {oid} of commit {commit.commit}; use a full clone")
        at = start + int(size[0]) + 1
        found[oid] = (kind, output[start : at - 1])
    return found


def log(repo: Path, start: str, end: str) -> list[Logged]:
    """The commits that lead to `end` and not to `start`, the newest first. Both are full ids."""
    how = ("-z", "--topo-order", "--no-renames", "--raw", "--format=%H %P%n%s")
    words = iter(_git(Commit(repo, end), "log", *how, end, f"^{start}", "--").split(b"\0")[:-1])
    found: list[Logged] = []
    for word in words:
        if word.lstrip(b"\n").startswith(b":"):  # a file's modes and ids, and then its path
            found[-1].paths.append(os.fsdecode(next(words)))
        else:
            ids, _, subject = word.decode(errors="replace").partition("\n")
            found.append(Logged(ids.split()[0], len(ids.split()) - 1, subject, []))
    return found


def is_shallow(repo: Path) -> bool:
    return any((folder / "shallow").exists() for folder in locate(repo.absolute()))


def locate(repo: Path) -> list[Path]:
    """The real git folder of the repository that holds `repo`, and the one with its objects. Empty if there is none."""
    for folder in (repo, *repo.parents) if repo.is_dir() else ():
        own = _follow(folder / ".git") if (folder / ".git").exists() else folder
        if (own / "HEAD").is_file():
            common = _follow(own / "commondir") if (own / "commondir").is_file() else own
            if (common / "objects").is_dir():
                return [own, common]
    return []


def _follow(pointer: Path) -> Path:
    """A worktree or a submodule has a file that names its git folder."""
    if pointer.is_file():
        with pointer.open("rb") as file:
            line = os.fsdecode(file.read(4096)).partition("\0")[0]
        pointer = pointer.parent / line.removeprefix("gitdir:").strip()
    return real_path(pointer)


def _git(commit: Commit, *args: str, stdin: bytes = b"") -> bytes:
    import subprocess

    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    with tempfile.TemporaryDirectory(prefix="bench-git-") as folder:
        _share(commit, Path(folder))
        argv = ["git", "--no-replace-objects", f"--git-dir={folder}", *args]
        try:
            done = subprocess.run(argv, input=stdin, capture_output=True, env=env, cwd=folder)
        except FileNotFoundError:
            raise HostError(f"reading {commit.repo} needs git; install it") from None
    if done.returncode:
        raise _unreadable(commit, done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def _share(commit: Commit, folder: Path) -> None:
    """Make `folder` a repository with the objects and the refs of the commit's."""
    found = locate(commit.repo.absolute())
    if not found:
        raise _unreadable(commit, "not a git repository")
    own, common = found
    shared = [common / name for name in ("objects", "refs", "packed-refs", "reftable", "shallow")]
    shared += [own / "logs", *own.glob("*HEAD")]
    for path in filter(os.path.lexists, [common / "config", *shared]):
        _require_plain(str(path))
    alternates = common / "objects/info/alternates"
    if alternates.exists() and alternates.stat().st_size:
        raise InputError(alternates, "borrows from another repository; run `git repack -a -d`, then delete this file")
    for path in shared:
        if path.name == "HEAD":  # git takes no link here
            shutil.copyfile(path, folder / path.name)
        else:
            (folder / path.name).symlink_to(path)
    settings = (common / "config").read_bytes() if (common / "config").is_file() else b""
    (folder / "config").write_bytes(_CONFIG + b"\n".join(_STORAGE.findall(settings)))


def _require_plain(path: str) -> None:
    """A link would lead git to other files of the host, and a FIFO would hang it."""
    pending = [path]
    while pending:
        path = pending.pop()
        with suppress(FileNotFoundError):  # git may be at work in it
            mode = os.lstat(path).st_mode
            if stat.S_ISDIR(mode):
                pending += [f"{path}/{name}" for name in os.listdir(path)]
            elif not stat.S_ISREG(mode):
                raise InputError(path, "is a link or a special file, inside a repository; use a plain clone")


def _unreadable(commit: Commit, cause: str) -> InputError:
    problem = f"cannot read commit {commit.commit} ({cause.removeprefix('fatal: ')}); check the path, or fetch it"
    return InputError(commit.repo, problem)

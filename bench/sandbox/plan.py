"""A sandbox, as printable data."""

from dataclasses import dataclass

from bench.core.task import Limits, Variables

HOME = "/home/agent"  # on the host image; a stored image has its own
FILES = "/.bench/files"  # an empty volume in every sandbox, for what the harness hands in; never captured
GUEST = "/.bench/lib/_bench_guest"  # the `bench.guest` package, read-only


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, read-only at `dest`. Blocked paths below it are hidden."""

    source: str
    dest: str


@dataclass(frozen=True)
class Volume:
    """A writable folder on the sandbox's quota: empty, or copy-on-write over `layers`."""

    path: str
    layers: tuple[str, ...] = ()  # host folders, topmost first, whose files belong to `sandbox.owner()`
    frozen: bool = False  # only the harness can write it; inside it is read-only and not executable


@dataclass(frozen=True)
class Plan:
    layers: tuple[str, ...] = ()  # an image, which becomes the volume "/"; none: the host's programs, read-only
    volumes: tuple[Volume, ...] = ()
    mounts: tuple[Mount, ...] = ()
    user: tuple[int, int] = (1000, 1000)  # the uid and gid inside; uid 0 in an image gets an imitation of root
    env: Variables = ()  # over PATH, HOME, LANG and TMPDIR
    cwd: str = "/"
    limits: Limits = Limits()
    hidden: tuple[str, ...] = ()  # paths of the host that are blocked in this sandbox alone


@dataclass(frozen=True)
class Guest:
    """In place of an argv: run `main(args) -> int` of a module in `bench.guest`.

    On the host image that is a fork of the harness's Python. In a stored image it is that image's `python3`.
    """

    module: str
    args: tuple[str, ...] = ()

"""From a task's Environment to the Root that its sandboxes are built on: the image, then its set-up layers."""

import os
import posixpath
import shlex
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from bench.core import identity
from bench.core.errors import HostError, InputError
from bench.core.options import ImageOptions
from bench.core.task import HOST, PATH, SCRATCH, WORKSPACE, Copy, CopyFrom, Environment, Setup, SetupCommand, Variables
from bench.images import cache
from bench.images.image import Image, fingerprint
from bench.images.store import ImageStore, SetupLayer, image_file, layer_file, setup_file
from bench.sandbox import Host
from bench.sandbox.plan import HOME
from bench.sandbox.system import HOSTS, system
from bench.workspace import links, trees
from bench.workspace.root import Root
from bench.workspace.tree_cache import CachedTree
from bench.workspace.trees import Entry

# What a container engine would supply. With one uid in a sandbox, apt has no other user to turn into.
_SUPPLIED = [
    Entry.of("etc/hosts", HOSTS.encode()),
    Entry.of("etc/apt/apt.conf.d/00bench", b'APT::Sandbox::User "root";\n'),
    Entry("tmp", "directory"),
]


class Roots:
    """Unpacks nothing until a sandbox needs it, and runs each set-up step that is not stored."""

    def __init__(
        self,
        host: Host,
        options: ImageOptions = ImageOptions(),  # noqa: B008
        in_scratch: bool = False,
        notice: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`in_scratch`: unpack beside the host's scratch folder, and not under $BENCH_HOME. No sandbox sees either."""
        self.store = ImageStore(options.bundle)
        folder = host.scratch.parent / "unpacked" if in_scratch else cache.default_folder()
        self._cache = cache.Cache(self.store, folder, options.scratch_gb)
        self._host, self._options, self._notice = host, options, notice
        self._resolved: dict[Environment, tuple[Root, list[str]]] = {}
        self.incomplete: set[str] = set()  # the store's records of online steps that lacked a host
        self._attempted: set[str] = set()
        self._lock = threading.RLock()

    def __call__(self, environment: Environment) -> Root:
        return self._resolve(environment)[0]

    def files(self, environment: Environment) -> list[str]:
        """All that the environment needs of the store."""
        return self._resolve(environment)[1]

    def _resolve(self, environment: Environment) -> tuple[Root, list[str]]:
        with self._lock:
            if environment not in self._resolved:
                name = environment.image
                image, files = (Image(), []) if name in (HOST, SCRATCH) else (self._image(name), [image_file(name)])
                workdir = posixpath.normpath(environment.workdir or image.workdir or WORKSPACE)
                for step in environment.setup:
                    key, stored = self._step(name, image, workdir, _anchored(step, image, workdir))
                    image = replace(image, layers=(*image.layers, stored.layer))
                    files.append(setup_file(key))
                    if isinstance(step, CopyFrom):
                        files += self.files(step.source)
                    if isinstance(step, SetupCommand) and step.online and not stored.whole:
                        self.incomplete.add(setup_file(key))
                files += (layer_file(layer.digest) for layer in image.layers)
                if lacking := [file for file in files if not self.store.source(file)]:
                    raise InputError(name, f"the store has lost {lacking[0]}; `image rm` it, and get it again")
                self._resolved[environment] = self._root(name, image, workdir, environment.user), files
            return self._resolved[environment]

    def _image(self, name: str) -> Image:
        if image := self.store.image(name):
            return image
        where, quoted = f"the store or in {self.store.bundle}" if self.store.bundle else "the store", shlex.quote(name)
        raise InputError(
            f"image {name}",
            f"is not in {where}; get it with `python -m bench image pull {quoted}` or "
            f"`python -m bench image import {quoted} PATH`, or give the --bundle that `prepare` wrote",
        )

    def _step(self, name: str, image: Image, workdir: str, step: Setup) -> tuple[str, SetupLayer]:
        if isinstance(step, CopyFrom):
            key = fingerprint(image.digest, self(step.source).digest, step.patterns, step.dest, step.mode)
        else:
            key = layer_key(name, image, workdir, step)
        if toolchains := self._host.toolchains.folders:
            key = fingerprint(key, toolchains)
        stored, online = self.store.setup_layer(key), isinstance(step, SetupCommand) and step.online
        networked = bool(self._options.hosts or self._options.private_hosts)
        granted = self._options.preparing and networked
        if stored and (stored.whole or not (online and granted) or key in self._attempted):
            return key, stored
        if online and not self._options.preparing:
            raise InputError(name, "needs a layer made online; run `python -m bench prepare SOURCE --allow-host HOST`")
        from bench.images import setup

        if problem := self._host.why_no_overlay(setup.LIMITS):
            raise HostError(f"set-up cannot run: {problem}")
        self._notice(f"Setting up {name}: {setup.title(step)}")
        self._attempted.add(key)
        root = self._root(name, image, workdir, step.user if isinstance(step, SetupCommand) else "root")
        with self.store.adding() as transaction:
            layer, refused = setup.build(step, root, self, self._host, self._options, transaction, key)
            stored = SetupLayer(layer, tuple(each.digest for each in image.layers), not refused and networked)
            transaction.setup_layer(key, stored)
        if refused:
            self._notice(f"  it was refused {', '.join(refused[:5])}")
        return key, stored

    def _root(self, name: str, image: Image, workdir: str, user: str | None) -> Root:
        self._cache.check(name, image.layers)
        hold, digest = partial(self._cache.hold, image.layers), f"sha256:{image.digest}"
        layers = tuple(dict.fromkeys(self._cache.path(layer) for layer in reversed(image.layers)))
        if name == HOST:
            variables = _host_variables(self._host.toolchains.libraries)
            return Root((), variables, workdir, digest=digest, installed=layers, hold=hold)
        account, user = User((0, 0), "/root"), user or image.user
        if user and not _is_root(user):
            with hold():
                account = _look_up_user(user, layers, name)
        variables = (("HOME", account.home), *image.env)
        return Root((str(self._supplied.path), *layers), variables, workdir, account.ids, digest, hold=hold)

    @cached_property
    def _supplied(self) -> CachedTree:
        cached = CachedTree(Path(self._host.scratch, f"supplied-{os.urandom(4).hex()}"))
        cached.fill(lambda folder: folder.add(_SUPPLIED))
        (cached.path / "tmp").chmod(0o1777)
        return cached


def layer_key(name: str, image: Image, workdir: str, step: SetupCommand | Copy) -> str:
    """It covers all that the step starts from, so tasks share their layers for as long as they agree."""
    fields = identity.fields(step)
    what = [trees.digest(fields.pop("tree")), *fields.values()] if isinstance(step, Copy) else fields
    return fingerprint(image.digest, what, (_host_system(), workdir) if name == HOST else None)


def _anchored(step: Setup, image: Image, workdir: str) -> Setup:
    """A relative path in a step starts at the workdir, which only now is known."""
    if isinstance(step, CopyFrom):
        return step
    if isinstance(step, Copy):
        return replace(step, dest=posixpath.normpath(posixpath.join(workdir, step.dest)))
    return replace(step, cwd=posixpath.normpath(posixpath.join(workdir, step.cwd or image.workdir or "/")))


def _host_variables(libraries: Sequence[str]) -> Variables:
    """With the system read-only, pip and npm install under HOME. These make that work, and make it found.

    `libraries` are the site-packages of the toolchains' Pythons.
    """
    local = f"{HOME}/.local"
    path = ":".join([f"{local}/bin", *system().path, PATH])
    env = {"PATH": path, "NPM_CONFIG_PREFIX": local, "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    # Neither a virtual environment nor a forked guest looks in the user's site-packages by itself.
    version = Path(libraries[0]).parent.name if libraries else f"python3.{sys.version_info.minor}"
    env["PYTHONPATH"] = f"{local}/lib/{version}/site-packages"
    if libraries or (sys.prefix != sys.base_prefix and os.path.exists(f"{sys.prefix}/bin/pip")):
        env["PIP_PREFIX"] = local  # a virtual environment's pip does not fall back to it
    return tuple(env.items())


def _host_system() -> tuple[object, ...]:
    """What packages that were installed on the host's programs depend on."""
    import platform

    return os.uname().machine, platform.libc_ver(), sys.version_info[:2]


class User(NamedTuple):
    ids: tuple[int, int]
    home: str


def _is_root(user: str | None) -> bool:
    return user in (None, "root", "0", "0:0", "root:root")


def _look_up_user(user: str, layers: Sequence[str], image: str) -> User:
    """By the image's own /etc/passwd and /etc/group. `user` is a name or a number, and perhaps `:GROUP`."""
    name, _, group = user.partition(":")
    row = _account_row(layers, "/etc/passwd", name, fields=6)
    if row is None and not _is_id(name):
        raise InputError(image, f"has no user {name!r} in /etc/passwd; add one in set-up, or give a number")
    uid, gid, home = (int(row[2]), row[3], row[5]) if row else (int(name), "0", "/")
    if group:
        named = _account_row(layers, "/etc/group", group, fields=3)
        gid = named[2] if named else group
    if not _is_id(gid):
        raise InputError(image, f"has no group {gid!r} in /etc/group; add one in set-up, or give a number")
    return User((uid, int(gid)), home or "/")


def _account_row(layers: Sequence[str], path: str, key: str, fields: int) -> list[str] | None:
    found = links.topmost(layers, links.in_layers(layers, path))
    if found is None or os.path.islink(found) or not os.path.isfile(found):
        return None
    with open(found, encoding="utf-8", errors="replace") as file:
        rows = [line.split(":") for line in file.read(1 << 24).splitlines()]
    return next((row for row in rows if len(row) >= fields and _is_id(row[2]) and key in (row[0], row[2])), None)


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) < 2**32 - 1

"""From a plan to a spec: the same sandbox in full, with nothing left for the launcher to decide."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from bench.core import places
from bench.core.errors import Fault
from bench.core.task import Limits
from bench.sandbox import cgroup, scratch
from bench.sandbox.blocked import Blocked, within
from bench.sandbox.launcher import landlock, leftovers, linux
from bench.sandbox.launcher.messages import Message
from bench.sandbox.plan import FILES, GUEST, HOME, Plan, Volume
from bench.sandbox.system import ALIASES, PROCESSORS, accounts, system
from bench.sandbox.toolchains import Toolchains
from bench.sandbox.users import owner

_GUESTS = str(places.PACKAGE / "guest")

Operation = tuple[str, str, str]  # what to do, at which path, and with what

# A level of isolation is a name for a set of these.
CONTROLS = {
    "files": "only allowlisted files of the host can be read, and none written",
    "file_attributes": "the modes and times of the host's files cannot be changed",
    "blocked_paths": "blocked paths cannot be read, even under a mount",
    "network": "no socket of the host or beyond can be reached",
    "network:seccomp": "no agent or candidate can start a connection; checkers and served ports use the host's network",
    "signals": "no process outside can be signalled",
    "kill_tree": "nothing survives the end of a sandbox, or of the harness",
    "no_capabilities": "no capability is held",
    "imitated_root": "root in an image holds seven capabilities, over its own files and processes",
    "no_new_privs": "no program grants privileges",
    "seccomp": "mounts, new namespaces and rarely needed system calls are refused",
    "time": "a command is killed at its time limit",
    "output": "a command is killed at its output limit",
    "memory:cgroup": "the kernel limits total memory",
    "memory:watchdog": "total memory is polled, and the sandbox killed when over",
    "disk:tmpfs": "the kernel limits all that is written",
    "disk:watchdog": "all that is written is polled, and the sandbox killed when over",
    "processes:rlimit": "the kernel limits processes and threads",
    "processes:watchdog": "processes and threads are polled, and the sandbox killed when over",
} | {f"{name}_namespace": f"a {name} namespace of its own" for name in linux.NAMESPACES}


@dataclass(frozen=True)
class HostFeatures:
    """What a host has to build sandboxes with."""

    namespaces: tuple[str, ...]
    landlock: int  # its version; 0 if it is not used
    seccomp: bool
    guard_sockets: bool  # with no network namespace, a filter keeps commands off the host's network
    blocked: Blocked
    scratch: Path
    scratch_in_memory: bool
    aliases: str  # a folder of links to the harness's Python
    cgroup: Path | None
    toolchains: Toolchains
    process_rlimit: bool = False  # RLIMIT_NPROC counts a sandbox's processes, and not all of its user's


def fits_in_memory(limits: Limits) -> bool:
    """A quota can be a tmpfs where filling it would leave memory to run in."""
    return limits.disk_mb * 2 <= limits.memory_mb


def specify(plan: Plan, features: HostFeatures) -> Message:
    """What every sandbox of this plan has in common. `allot` completes it."""
    host = system()
    usual = [FILES, "/dev/shm"] + ([] if plan.layers else ["/tmp", HOME])
    volumes = {path: Volume(path) for path in usual} | {volume.path: volume for volume in plan.volumes}
    if plan.layers:
        volumes["/"] = Volume("/", plan.layers)
    if not features.namespaces and any(volume.layers for volume in volumes.values()):
        raise Fault("host_error", "images and copy-on-write need namespaces isolation")

    blocked = (features.blocked, Blocked(plan.hidden)) if plan.hidden else (features.blocked,)

    def mounted(source: str, dest: str, *, system: bool = False) -> Message:
        is_ours = within(source, str(features.scratch))
        hide = [] if is_ours else [path for each in blocked for path in each.below(source)]
        return {"source": source, "dest": dest, "system": system, "hide": hide}

    mounts = [mounted(_GUESTS, GUEST)]
    if not plan.layers:
        mounts += [mounted(path, path, system=True) for path in host.folders]
        mounts += [mounted(path, path) for path in host.python]
        mounts += [mounted(features.aliases, ALIASES)] if ALIASES in host.path else []
    if features.namespaces and os.path.isdir(PROCESSORS):
        mounts.append(mounted(PROCESSORS, PROCESSORS, system=True))
    mounts += [mounted(path, path) for path in features.toolchains.folders]
    for mount in plan.mounts:
        if not within(mount.source, str(features.scratch)) and (holder := features.blocked.holding(mount.source)):
            raise Fault("host_error", f"{mount.source} lies in {holder}, which no sandbox may see")
        mounts.append(mounted(mount.source, os.path.normpath(mount.dest)))

    return {
        "namespaces": features.namespaces,
        "landlock": features.landlock,
        # No signal leaves the sandbox, so that one sent to every process reaches just its own.
        "scoped_signals": bool(features.namespaces) or features.landlock >= landlock.SCOPES_SIGNALS,
        "seccomp": features.seccomp,
        "guard_sockets": features.guard_sockets,
        "process_rlimit": features.process_rlimit,
        "user": plan.user,
        "owner": owner(),
        "imitate_root": bool(plan.layers) and plan.user[0] == 0,
        "limits": vars(plan.limits),
        "volumes": [vars(volume) for volume in volumes.values()],
        "mounts": mounts,
        "root": _operations(plan, list(volumes), mounts, features.toolchains),
        "guests": GUEST if features.namespaces else _GUESTS,
    }


def allot(spec: Message, features: HostFeatures, *, on_disk: bool) -> Message:
    """The spec of one sandbox. It may get a store and a cgroup of its own, which `release` removes."""
    return spec | {
        "store": scratch.owned_folder(features.scratch) if on_disk else None,
        "store_in_memory": on_disk and features.scratch_in_memory,
        "cgroup": str(cgroup.create(features.cgroup, spec["limits"]["memory_mb"])) if features.cgroup else None,
    }


def release(spec: Message) -> None:
    with contextlib.suppress(OSError):  # the scratch folder goes as a whole in the end
        if spec["store"]:
            leftovers.remove(spec["store"])
    with contextlib.suppress(OSError):
        if spec["cgroup"]:
            os.rmdir(spec["cgroup"])


def _operations(plan: Plan, volumes: list[str], mounts: list[Message], toolchains: Toolchains) -> list[Operation]:
    """All that goes into the root file system, in the order in which `launcher.root` carries it out."""
    attached = {path: [("attach", path, f"volume {index}")] for index, path in enumerate(volumes) if path != "/"}
    for index, mount in enumerate(mounts):
        steps = attached.setdefault(mount["dest"], [])
        steps.append(("attach", mount["dest"], f"mount {index}"))
        steps += [("hide", f"{mount['dest']}/{path}", "") for path in mount["hide"]]
    operations = [step for path in sorted(attached) for step in attached[path]]  # a folder before what is in it
    if not plan.layers:
        host = system()
        files = [("write", path, text) for path, text in accounts(*plan.user).items()]
        links = [("link", path, target) for path, target in (host.links | {"/var/tmp": "/tmp"}).items()]
        hops = [("link", path, target) for path, target in host.hops.items()]
        operations = [*files, *links, *operations, *hops]
    operations += [("link", path, target) for path, target in toolchains.links.items()]
    return [*operations, ("folder", plan.cwd, "")]


def controls(spec: Message) -> frozenset[str]:
    names = {f"{name}_namespace" for name in spec["namespaces"]} | {"no_new_privs", "time", "output"}
    names.add("memory:cgroup" if spec["cgroup"] else "memory:watchdog")
    names.add("disk:watchdog" if spec["store"] else "disk:tmpfs")
    names.add("processes:rlimit" if spec["process_rlimit"] else "processes:watchdog")
    if spec["namespaces"] or spec["landlock"]:
        names |= {"files", "blocked_paths", "seccomp"}
    if "net" in spec["namespaces"] or spec["guard_sockets"]:
        names.add("network:seccomp" if spec["guard_sockets"] else "network")
    if spec["namespaces"]:
        names |= {"file_attributes", "imitated_root" if spec["imitate_root"] else "no_capabilities"}
    elif spec["landlock"] and os.geteuid():  # root's sandboxes keep the right to pass file modes
        names.add("no_capabilities")
    # A command that can signal the fork server can also outlive it.
    if spec["scoped_signals"]:
        names |= {"signals", "kill_tree"}
    return frozenset(names)

"""Why a sandbox could not be launched on this machine, and what to do about it."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from bench.core import places
from bench.core.errors import HostError, suggest
from bench.core.task import LEVELS
from bench.sandbox import forks
from bench.sandbox.launcher import landlock, linux
from bench.sandbox.users import is_host_root

_WEAKER = "Or accept less, with --isolation landlock or --isolation process."

# A kernel setting, the value with which it forbids a namespace, and the value that allows it.
_USER_SETTINGS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),  # Ubuntu 24.04 on, and so GitHub Actions
    ("kernel.unprivileged_userns_clone", "0", "1"),  # older Debian
    ("user.max_user_namespaces", "0", "15000"),  # RHEL 7, hardened hosts
)
_NETWORK_SETTINGS = (("user.max_net_namespaces", "0", "15000"),)  # many clusters
_IN_A_CONTAINER = (
    "In a container, start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`."
)
_TRY_NAMESPACES = "from bench.sandbox.launcher import namespaces; print(namespaces.refusal())"


def require(isolation: str) -> None:
    """Refuse what can be known without a launch."""
    if sys.platform != "linux":
        raise HostError("sandboxes need Linux; use a Linux VM, or WSL 2 on Windows")
    if isolation not in LEVELS:
        raise HostError(f"no isolation level {isolation!r}; {suggest(isolation, LEVELS)}")
    if isolation != "process" and linux.MACHINE not in linux.MACHINES:
        raise HostError(_unavailable(isolation, f"{linux.MACHINE} is neither x86_64 nor aarch64", "Use `process`."))
    if isolation == "namespaces" and is_host_root():
        remedy = f"Run it as an ordinary user, or keep the CHOWN, SETUID and SETGID capabilities. {_WEAKER}"
        raise HostError(_unavailable(isolation, "bench is the machine's root, and cannot take another uid", remedy))
    if isolation == "landlock" and (version := linux.landlock_version()) < landlock.OLDEST:
        cause = f"the kernel's is version {version}" if version else "the kernel has none, or a filter forbids it"
        raise HostError(_unavailable(isolation, cause, "It needs Linux 6.2 or RHEL 9.6, with `landlock` in `lsm=`."))


def explain(isolation: str, cause: str) -> str:
    """The host is blamed only if it also refuses the least that any sandbox needs."""
    if isolation != "namespaces":
        return _unavailable(isolation, cause, "`bench doctor` shows what works here.")
    refusal = _namespace_refusal()
    if not refusal:
        return f"a sandbox could not be started ({cause}), and no restriction of this host's explains that"
    return _unavailable(isolation, refusal, f"{_setting(_USER_SETTINGS) or _filter()} {_WEAKER}")


def no_network_namespace(cause: str) -> str:
    return (
        "Sandboxes start here only without a network namespace, so commands get no sockets at all, and a port that a "
        f"checker has served is open on the host. {_setting(_NETWORK_SETTINGS) or f'With one: {cause}.'}"
    )


def no_overlay(folder: Path, cause: str) -> str:
    return (
        f"overlayfs does not work with {folder} ({cause}). Give --scratch a folder on a local disk, such as ext4 or "
        "XFS. An ordinary user's overlays also need Linux 5.11 or later"
    )


def _unavailable(isolation: str, cause: str, remedy: str) -> str:
    return f"{isolation} isolation is not available ({cause}). {remedy}"


def _namespace_refusal() -> str:
    env = os.environ | {"PYTHONPATH": str(places.PACKAGE.parent)}
    argv = [sys.executable, "-P", "-c", _TRY_NAMESPACES]
    with forks.lock:
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    return done.stdout.strip()


def _setting(settings: Iterable[tuple[str, str, str]]) -> str | None:
    for name, forbids, allows in settings:
        if _read("/proc/sys/" + name.replace(".", "/")).strip() == forbids:
            return f"The host sets {name}={forbids}; run `sudo sysctl -w {name}={allows}`."
    return None


def _filter() -> str:
    filtered = "Seccomp:\t2" in _read("/proc/self/status")
    seen = "bench runs under a seccomp filter." if filtered else "It needs unprivileged user namespaces."
    return f"{seen} {_IN_A_CONTAINER}"


def _read(path: str) -> str:
    try:
        return Path(path).read_text("utf-8", "replace")
    except OSError:
        return ""

"""Why a sandbox could not be launched on this machine, and what to do about it."""

import os
import sys
from pathlib import Path

from bench.core.errors import HostError, suggest
from bench.core.task import LEVELS
from bench.sandbox.launcher import landlock, linux
from bench.sandbox.users import is_host_root

_WEAKER = "Or accept less, with --isolation landlock or --isolation process."

# A kernel setting, the value with which it forbids sandboxes, and the value that allows them.
_SETTINGS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),  # Ubuntu 24.04 on, and so GitHub Actions
    ("kernel.unprivileged_userns_clone", "0", "1"),  # older Debian
    ("user.max_user_namespaces", "0", "15000"),  # RHEL 7, hardened hosts
    ("user.max_net_namespaces", "0", "15000"),  # many clusters
)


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
    remedy = f"{_remedy()} {_WEAKER}" if isolation == "namespaces" else "`bench doctor` shows what works here."
    return _unavailable(isolation, cause, remedy)


def no_network_namespace() -> str:
    return (
        "This host forbids network namespaces, so commands get no sockets at all, and a port that a checker has "
        f"served is open on the host. {_remedy()}"
    )


def _unavailable(isolation: str, cause: str, remedy: str) -> str:
    return f"{isolation} isolation is not available ({cause}). {remedy}"


def _remedy() -> str:
    for name, forbids, allows in _SETTINGS:
        if _read("/proc/sys/" + name.replace(".", "/")).strip() == forbids:
            return f"The host sets {name}={forbids}; run `sudo sysctl -w {name}={allows}`."
    if "Seccomp:\t2" in _read("/proc/self/status") or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        return (
            "A container's defaults or a seccomp filter forbid it; start the container with `--security-opt "
            "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    return "It needs Linux 5.14 or later, with unprivileged user namespaces."


def _read(path: str) -> str:
    try:
        return Path(path).read_text("utf-8", "replace")
    except OSError:
        return ""

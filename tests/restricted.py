"""Runs a command on an imitation of a restricted host: `python -m tests.restricted HOST COMMAND...`

Each feature is taken away inside a namespace or a seccomp filter that belongs to that command alone.
"""

import errno
import os
import struct
import sys
import tempfile

from bench.sandbox import remove
from bench.sandbox.launcher import linux, seccomp


def docker():
    """No namespaces."""
    _filter(seccomp.refuse_bits("clone", 0, sum(linux.NAMESPACES.values())), *seccomp.answer("unshare", errno.EPERM))


def bare():
    """No namespaces, and no Landlock."""
    docker()
    _filter(*seccomp.answer("landlock_create_ruleset", errno.ENOSYS))


def cluster():
    """No network namespaces."""
    own_namespaces()
    linux.write("/proc/sys/user/max_net_namespaces", "0")


def layered():
    """The temporary folder is on an overlay, as in Docker, and so cannot hold the changes of another."""
    _temporary_folder_on_overlays(1)


def stacked():
    """No overlay mounts: the temporary folder is on two already, which is all that the kernel stacks."""
    _temporary_folder_on_overlays(2)


def _temporary_folder_on_overlays(depth):
    folder = tempfile.mkdtemp(prefix="bench-test-")
    os.chmod(folder, 0o755)
    own_namespaces(then=lambda: remove(folder))
    linux.mount("test", folder, "tmpfs")
    for name in ("0", "1", "1u", "1w", "2", "2u", "2w"):
        os.mkdir(f"{folder}/{name}")
    for top in (1, 2):
        layers = f"lowerdir={folder}/{top - 1},upperdir={folder}/{top}u,workdir={folder}/{top}w"
        linux.mount("test", f"{folder}/{top}", "overlay", 0, f"userxattr,{layers}")
    os.environ["TMPDIR"] = f"{folder}/{depth}"


def old():
    """No system call from 424 up, as on Linux 4.18: no pidfd, no close_range, and none of the new mount calls."""
    load_number, at_least, answer = (0x20, 0, 0, 0), (0x35, 0, 1, 424), 0x06
    program = [load_number, at_least, (answer, 0, 0, 0x50000 | errno.ENOSYS), (answer, 0, 0, 0x7FFF0000)]
    linux.prctl(linux.NO_NEW_PRIVS, 1)
    linux.install_filter(b"".join(struct.pack("HBBI", *instruction) for instruction in program))


def _filter(*rules):
    linux.prctl(linux.NO_NEW_PRIVS, 1)
    linux.install_filter(seccomp.assemble(rules))


def own_namespaces(then=lambda: None):
    """Returns in a child that has the same ids as before."""
    wait, go = os.pipe()
    ids = (os.geteuid(), os.getegid())
    if not (pid := linux.fork_into(["user", "mount"])):
        os.read(wait, 1)
        return
    if ids[0]:
        linux.map_ids(pid, ids, ids)
    else:
        for name in ("uid_map", "gid_map"):
            linux.write(f"/proc/{pid}/{name}", "0 0 65536")
    os.write(go, b"!")
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    then()
    sys.exit(status)


if __name__ == "__main__":
    {host.__name__: host for host in (docker, bare, cluster, layered, stacked, old)}[sys.argv[1]]()
    os.execvp(sys.argv[2], sys.argv[2:])

"""The harness's end of the fork server."""

import os
import subprocess
from pathlib import Path

from bench.core import places
from bench.sandbox import forks
from bench.sandbox.launcher.init import GUESTS
from bench.sandbox.system import executable

# Paths travel in the environment, because a sandbox can read its init's command line. Guests can import what is
# installed, but no .pth file is run: whatever that loaded would be copied into every sandbox.
_BOOT = f"""import os, site, sys, importlib.util as util
site.addpackage = lambda *_: None
site.main()
for name, path in ("{GUESTS}", "guest"), ("_bench_launcher", "sandbox/launcher"):
    spec = util.spec_from_file_location(name, os.path.join(os.environ["BENCH_PACKAGE"], path, "__init__.py"))
    spec.loader.exec_module(sys.modules.setdefault(name, util.module_from_spec(spec)))
from _bench_launcher import server
server.main(int(os.environ["BENCH_CHANNEL"]), os.environ["BENCH_SCRATCH"])"""


class ForkServer:
    """A fresh interpreter with none of our environment. When `channel` closes, it kills and removes what is left."""

    def __init__(self, scratch: Path, *, seal: bool) -> None:
        self.channel, far_end = forks.socketpair()
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
        env |= {
            "LANG": "C.UTF-8",
            "PYTHONUTF8": "1",
            "PYTHONHASHSEED": "0",  # guests inherit it, and so grading repeats
            "BENCH_PACKAGE": str(places.PACKAGE),
            "BENCH_SCRATCH": str(scratch),
            "BENCH_CHANNEL": str(far_end.fileno()),
            "BENCH_SEAL": "1" if seal else "",
        }
        with far_end, forks.lock:  # Popen has pipes of its own
            self._process = subprocess.Popen(
                [executable(), "-S", "-s", "-P", "-c", _BOOT],
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[far_end.fileno()],
                start_new_session=True,  # Ctrl-C is the harness's to handle
            )
        self.pid = self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> str:
        """Returns its last words, if it had any."""
        self.channel.close()
        if self._process.stderr is None or self._process.stderr.closed:
            return ""
        return self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]

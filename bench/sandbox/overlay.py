"""Whether copy-on-write works on this host. A kernel may mount an overlay that then fails at ordinary work."""

import os
from collections.abc import Callable
from pathlib import Path

from bench.core.errors import Fault
from bench.sandbox import scratch
from bench.sandbox.launcher import leftovers
from bench.sandbox.plan import Plan, Volume
from bench.sandbox.sandbox import Sandbox
from bench.sandbox.users import as_owner, owner

_PLACE = "/probe"


def failure(launch: Callable[[Plan], Sandbox], folder: Path) -> str | None:
    """Use one as a trial would: edit a file, then remove a folder and make it again. Returns what went wrong."""
    layer = scratch.owned_folder(folder)
    try:
        Path(layer, "build").mkdir()
        for name in ("file", "build/old"):
            Path(layer, name).write_bytes(b"old")
        for name in ("file", "build", "build/old"):
            os.chown(f"{layer}/{name}", *owner())
        with launch(Plan(volumes=(Volume(_PLACE, (layer,)),))) as sandbox, as_owner():
            view = sandbox.view(_PLACE)
            top = f"/proc/self/fd/{view.root}"
            Path(top, "file").write_bytes(b"new")
            leftovers.remove(f"{top}/build")
            os.mkdir(f"{top}/build")
            os.getxattr(f"/proc/self/fd/{view.upper}/build", "user.overlay.opaque")  # which capture goes by
    except Fault as fault:
        return fault.detail or fault.reason
    except OSError as error:
        return f"replacing a folder: {error.strerror}"
    finally:
        leftovers.remove(layer)
    return None

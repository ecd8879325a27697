"""The logins that `docker login`, `podman login` and their kin keep."""

import os
import re
from pathlib import Path

from bench.core.text import read_json
from bench.images import names


def authorization(name: names.Name) -> str:
    """The Authorization header for this repository alone, or nothing. In a file, the longest namespace wins."""
    parts = [name.registry, *name.repository.split("/")]
    scopes = ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]
    for path in filter(os.path.isfile, _files()):
        logins = _logins(path)
        for scope in scopes:
            if scope in logins:
                return f"Basic {logins[scope]}"
    return ""


def _files() -> list[Path]:
    if chosen := os.environ.get("REGISTRY_AUTH_FILE"):
        return [Path(chosen)]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return [
        Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json"),
        Path(runtime, "containers/auth.json") if runtime else Path(f"/run/containers/{os.getuid()}/auth.json"),
        Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "containers/auth.json"),
    ]


def _logins(path: Path) -> dict[str, str]:
    """By registry or namespace. Docker's older keys are addresses, whose path means nothing."""
    file = read_json(path)
    entries = file.get("auths") if isinstance(file, dict) else None
    found = {}
    for key, entry in entries.items() if isinstance(entries, dict) else ():
        login = entry.get("auth") if isinstance(entry, dict) else None
        if isinstance(login, str) and re.fullmatch("[A-Za-z0-9+/=]+", login):
            scope = key.split("/")[2] if re.match("https?://", key) else re.sub(r"(/v[12])?/?\Z", "", key)
            found[re.sub(r"^(index|registry-1)\.docker\.io(?=/|\Z)", names.HUB, scope)] = login
    return found

"""Harbor's task.toml, with its old and its new keys."""

import difflib
import math
import posixpath
import re
from pathlib import Path

from bench.core.errors import InputError
from bench.core.task import Variables
from bench.core.text import read_toml
from bench.formats.fields import Fields
from bench.workspace import globs

ARTIFACTS = "/logs/artifacts"

_ROOT = "schema_version version source artifacts task metadata agent verifier environment solution"
_NETWORK = "network_mode allowed_hosts"
_RESOURCES = "cpus memory memory_mb storage storage_mb gpu_types build_timeout_sec"
_ENVIRONMENT = f"docker_image os workdir env allow_internet {_NETWORK} {_RESOURCES}"
_REFUSED = {
    "steps": "tasks of several steps",
    "gpus": "GPUs",
    "tpu": "TPUs",
    "mcp_servers": "MCP servers",
    "skills_dir": "skills",
    "healthcheck": "health checks of services that the image starts",
    "collect": "collect hooks",
}
_FILES_REFUSED = {
    "{environment,tests}/{docker-,}compose.{yaml,yml}": "Docker Compose",
    "trajectory.json": "a history for the agent to resume",
}
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


class TaskConfig:
    def __init__(self, folder: Path, granted: Variables) -> None:
        self._granted = dict(granted)
        self.root = _checked(Fields(read_toml(folder / "task.toml"), folder / "task.toml"), _ROOT)
        self.agent = _checked(self.root.table("agent"), f"timeout_sec user {_NETWORK}")
        self.verifier = _checked(
            self.root.table("verifier"), f"timeout_sec user env environment environment_mode {_NETWORK}"
        )
        self.solution = _checked(self.root.table("solution"), "env")
        self.environment = _checked(self.root.table("environment"), _ENVIRONMENT)
        self.verifier_environment = _checked(self.verifier.table("environment"), _ENVIRONMENT)
        own = "environment" in self.verifier
        mode = self.verifier.choice("environment_mode", ("shared", "separate"), "separate" if own else "shared")
        if own and mode == "shared":
            raise self.verifier.error("environment", 'does not go with environment_mode = "shared"; remove one of them')
        self.separate = mode == "separate"
        for path in sorted([*folder.glob("*.json"), *folder.glob("*/*compose.y*ml")]):
            for pattern, what in _FILES_REFUSED.items():
                if globs.matches((pattern,), str(path.relative_to(folder))):
                    raise InputError(path, f"{what} is not supported")

    def variables(self, table: Fields) -> Variables:
        """Harbor fills ${NAME} from the host, which would hand any secret to a task that asks for it."""

        def value(match: re.Match[str]) -> str:
            name, default = match.groups()
            if name not in self._granted and default is None:
                raise table.error("env", f"asks for the host's variable {name}; grant it with --env {name}")
            return self._granted.get(name) or default or ""

        return tuple((name, re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)) for name, text in table.variables("env"))

    def megabytes(self, name: str, default: int) -> int:
        """The larger of what the agent and the verifier ask for."""
        sizes = [_megabytes(table, name) for table in (self.environment, self.verifier_environment)]
        return max(sizes[0] or default, sizes[1])

    def network(self) -> tuple[str, tuple[str, ...]]:
        """The agent's mode, and the hosts of an allowlist."""
        table = self.agent if "network_mode" in self.agent else self.environment
        old = "public" if self.environment.flag("allow_internet", True) else "no-network"
        mode = table.choice("network_mode", ("public", "no-network", "allowlist"), old)
        listing = self.agent if "allowed_hosts" in self.agent else self.environment
        hosts = listing.texts("allowed_hosts") if mode == "allowlist" else ()
        for host in hosts:
            if not re.fullmatch(r"(\*\.)?[\w.-]+", host):
                raise listing.error("allowed_hosts", f"{host!r} is not supported; name each host")
        return mode, tuple(host.lower() for host in hosts)

    def artifacts(self) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
        """What crosses to a separate verifier, and the patterns of what is held back below that."""
        if not self.separate:
            return None, ()
        entries = self.root.data.get("artifacts", [])
        if not isinstance(entries, list):
            raise self.root.error("artifacts", 'must be a list, like ["/app/out.txt"]')
        sources, excluded = [ARTIFACTS], []
        for index, entry in enumerate(entries):
            table = Fields(
                {"source": entry} if isinstance(entry, str) else entry, self.root.where, f"artifacts[{index}]"
            )
            if table.text("service", "main") != "main":
                raise table.error("service", "Docker Compose is not supported")
            source = table.text("source")
            if not source.startswith("/") or ".." in source.split("/"):
                raise table.error("source", f"{source!r} must be an absolute path without ..")
            sources.append(posixpath.normpath(source))
            excluded += [f"{globs.escape(sources[-1])}/**/{name.removeprefix('./')}" for name in table.texts("exclude")]
        return tuple(sources), tuple(excluded)


def _checked(table: Fields, known: str) -> Fields:
    """Harbor ignores unknown keys, and published tasks have some. One that is nearly a known key is a typo."""
    keys = [*known.split(), *_REFUSED]
    for key, value in table.data.items():
        if key in _REFUSED and value:
            raise table.error(key, f"{_REFUSED[key]} are not supported")
        if key not in keys and (near := difflib.get_close_matches(key, keys, 1, 0.85)):
            raise table.error(key, f"unknown key; did you mean {near[0]!r}?")
    if table.text("os", "linux").lower() != "linux":
        raise table.error("os", "only Linux is supported")
    return table


def _megabytes(table: Fields, name: str) -> int:
    if name not in table or f"{name}_mb" in table:
        return table.count(f"{name}_mb", 0)
    size = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([KMG])(?:I?B)?\s*", table.text(name).upper())
    if size is None:
        raise table.error(name, 'must be a size like "2G" or "512M"')
    return math.ceil(float(size[1]) * _MEGABYTES[size[2]])

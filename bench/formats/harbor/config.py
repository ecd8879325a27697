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
_ROOT += " steps multi_step_reward_strategy"
_STEP = "name agent verifier min_reward healthcheck artifacts"
_NETWORK = "network_mode allowed_hosts"
_AGENT = f"timeout_sec user {_NETWORK}"
_RESOURCES = "cpus memory memory_mb storage storage_mb gpu_types build_timeout_sec"
_ENVIRONMENT = f"docker_image os workdir env allow_internet {_NETWORK} {_RESOURCES}"
_REFUSED = {
    "gpus": "GPUs",
    "tpu": "TPUs",
    "mcp_servers": "MCP servers",
    "skills_dir": "skills",
    "healthcheck": "health checks of services that the image starts",
    "collect": "collect hooks",
}
_FILES_REFUSED = {
    "{environment,tests,steps/*/tests}/{docker-,}compose.{yaml,yml}": "Docker Compose",
    "{,steps/*/}trajectory.json": "a history for the agent to resume",
}
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}

_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")  # only as a whole value
# The host's variables that the relay stands in for, each with the relay's own
_RELAYED = {
    **{name: name for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")},
    **{name: name for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")},
    "ANTHROPIC_API_BASE": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN": "ANTHROPIC_API_KEY",
}
_OTHER_PROVIDERS = re.compile(
    "(AZURE(_OPENAI)?|COHERE|DEEPSEEK|FIREWORKS(_AI)?|GEMINI|GOOGLE|GROQ|MISTRAL|OPENROUTER|TOGETHER|XAI)_API_KEY"
    "|AWS_BEARER_TOKEN_BEDROCK|CLAUDE_CODE_OAUTH_TOKEN"
)


class TaskConfig:
    def __init__(self, folder: Path, granted: Variables) -> None:
        self.folder, self.granted = folder, granted
        self.root = _checked(Fields(read_toml(folder / "task.toml"), folder / "task.toml"), _ROOT)
        self.agent = _checked(self.root.table("agent"), _AGENT)
        self.verifier = _verifier(self.root)
        self.solution = _checked(self.root.table("solution"), "env")
        self.environment = _checked(self.root.table("environment"), _ENVIRONMENT)
        self.steps = [StepConfig(self, table) for table in self.root.tables("steps")] or [StepConfig(self, None)]
        composed = [*folder.glob("*/*compose.y*ml"), *folder.glob("steps/*/tests/*compose.y*ml")]
        for path in sorted([*folder.glob("*.json"), *folder.glob("steps/*/*.json"), *composed]):
            for pattern, what in _FILES_REFUSED.items():
                if globs.matches((pattern,), str(path.relative_to(folder))):
                    raise InputError(path, f"{what} is not supported")

    def variables(self, table: Fields, verifier: bool = False) -> Variables:
        """Harbor fills ${NAME} from the host, which would hand any secret to a task that asks for it.

        A `verifier` gets no provider's key or address in that way. Those come from the relay.
        """
        granted, found = dict(self.granted), []
        for name, text in table.variables("env"):
            asked = _TEMPLATE.fullmatch(text)
            if asked is None:
                found.append((name, text))
            elif verifier and (asked[1] in _RELAYED or name in _RELAYED or _OTHER_PROVIDERS.fullmatch(asked[1])):
                continue
            elif asked[1] in granted or asked[2] is not None:
                found.append((name, granted.get(asked[1], asked[2])))
            else:
                raise table.error("env", f"asks for the host's variable {asked[1]}; grant it with --env {asked[1]}")
        return tuple(found)

    def megabytes(self, name: str, default: int) -> int:
        """The larger of what the agent and the verifier ask for."""
        tables = filter(None, (step.verifier_environment for step in self.steps))
        return max([_megabytes(self.environment, name) or default, *(_megabytes(table, name) for table in tables)])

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


class StepConfig:
    """One of the task's `steps`, or the whole of a task that has none. What a step sets goes over the task's."""

    def __init__(self, task: TaskConfig, table: Fields | None) -> None:
        self.is_listed = table is not None
        self.table = table or Fields({}, task.root.where)
        self.folder = task.folder
        self.verifiers, self.tests = [task.verifier], [task.folder / "tests"]  # the step's own come first
        self._task = task
        if table is not None:
            name = _checked(table, _STEP).text("name")
            if not re.fullmatch(r"\w[\w .+-]*", name):
                raise table.error("name", "must be the name of a folder in steps/")
            self.folder = task.folder / "steps" / name
            self.verifiers.insert(0, _verifier(table))
            self.tests.insert(0, self.folder / "tests")
            self._refuse_own_sandbox(_checked(table.table("agent"), _AGENT))
        modes = (_mode(each) for each in self.verifiers)
        self.separate = next(filter(None, modes), "shared") == "separate"
        tables = (each.table("environment") for each in self.verifiers if "environment" in each and self.separate)
        self.verifier_environment = next(tables, None)
        self.relay_env = self._relay_env()

    @property
    def agent_seconds(self) -> float:
        return self.table.table("agent").number("timeout_sec", self._task.agent.number("timeout_sec", 3600))

    @property
    def verify_seconds(self) -> float:
        """In Harbor a step without a limit has the default, whatever the task's is. Here it gets the longer."""
        of_task = self._task.verifier.number("timeout_sec", 600)
        return self.verifiers[0].number("timeout_sec", max(of_task, 600) if self.is_listed else of_task)

    @property
    def min_reward(self) -> float:
        value = self.table.data.get("min_reward", 0)
        if isinstance(value, dict) and value.keys() == {"reward"}:
            value = value["reward"]
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise self.table.error("min_reward", "is supported only as one number from 0 to 1")
        return value

    def artifacts(self) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
        """What crosses to a separate verifier, and the patterns of what is held back below that."""
        if not self.separate:
            return None, ()
        sources, excluded = [ARTIFACTS], []
        for table in (*_artifacts(self._task.root), *_artifacts(self.table)):
            if table.text("service", "main") != "main":
                raise table.error("service", "Docker Compose is not supported")
            source = table.text("source")
            if not source.startswith("/") or ".." in source.split("/"):
                raise table.error("source", f"{source!r} must be an absolute path without ..")
            sources.append(posixpath.normpath(source))
            excluded += [f"{globs.escape(sources[-1])}/**/{name.removeprefix('./')}" for name in table.texts("exclude")]
        return tuple(sources), tuple(excluded)

    def _refuse_own_sandbox(self, agent: Fields) -> None:
        for key in ("user", *_NETWORK.split()):
            if key in agent and agent.data[key] != self._task.agent.data.get(key):
                raise agent.error(key, "cannot differ from step to step; set it in [agent]")

    def _relay_env(self) -> Variables:
        """A verifier that takes a provider's key from the host asks a model."""
        relayed, others = {}, []
        for table in (*self.verifiers, *filter(None, [self.verifier_environment])):
            for name, text in table.variables("env"):
                asked = _TEMPLATE.fullmatch(text)
                if asked and (name in _RELAYED or asked[1] in _RELAYED):
                    relayed[name] = _RELAYED.get(name) or _RELAYED[asked[1]]
                elif asked and _OTHER_PROVIDERS.fullmatch(asked[1]):
                    others.append((table, asked[1]))
        if others and not relayed:
            table, name = others[0]
            raise table.error("env", f"asks for {name}, and a verifier can reach only OpenAI's and Anthropic's APIs")
        return tuple(relayed.items())


def user_of(*tables: Fields) -> str | None:
    """That of the first table which names one."""
    for table in tables:
        if "user" in table:
            return str(table.data["user"]) if type(table.data["user"]) is int else table.text("user")
    return None


def _verifier(parent: Fields) -> Fields:
    table = _checked(parent.table("verifier"), f"timeout_sec user env environment environment_mode {_NETWORK}")
    _checked(table.table("environment"), _ENVIRONMENT)
    return table


def _mode(verifier: Fields) -> str | None:
    if "environment_mode" not in verifier:
        return "separate" if "environment" in verifier else None
    mode = verifier.choice("environment_mode", ("shared", "separate"))
    if mode == "shared" and "environment" in verifier:
        raise verifier.error("environment", 'does not go with environment_mode = "shared"; remove one of them')
    return mode


def _artifacts(table: Fields) -> list[Fields]:
    entries = table.data.get("artifacts", [])
    if not isinstance(entries, list):
        raise table.error("artifacts", 'must be a list, like ["/app/out.txt"]')
    tables = [{"source": entry} if isinstance(entry, str) else entry for entry in entries]
    return Fields({"artifacts": tables}, table.where, table.name).tables("artifacts")


def _checked(table: Fields, known: str) -> Fields:
    """Harbor ignores unknown keys, and published tasks have some. One that is nearly a known key is a typo."""
    keys = [*known.split(), *_REFUSED]
    for key, value in table.data.items():
        if key in _REFUSED and value and key not in known.split():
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

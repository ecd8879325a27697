"""Every option that the command line, the API, an agents file and run.json have in common."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.option import Option, Options, option
from bench.core.task import LEVELS, Variables

AGENTS = ("reference", "noop", "replay:FILE", "model", "codex", "claude", "mini", "opencode")
SWITCHES = ("network", "blocked_paths", "seccomp", "overlay")  # what `RunOptions.without` can name
MAX_SECONDS = 1e9


def read_variable(spec: str, where: object) -> tuple[str, str]:
    """`NAME=VALUE`, or `NAME` for its value here. No message quotes `spec`, which may be a secret put in by mistake."""
    name, equals, value = spec.partition("=")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
        raise InputError(where, "expected NAME or NAME=VALUE, where NAME has only letters, digits and underscores")
    if equals:
        return name, value
    if name not in os.environ:
        shown = name if name.isupper() else "that variable"
        raise InputError(where, f"{shown} is not set here; export it, or give NAME=VALUE")
    return name, os.environ[name]


def _image_pair(text: str, where: str) -> tuple[str, str]:
    if not all(text.partition("=")):
        raise InputError(where, f"{text!r} must be two names, as in ubuntu:24.04=my-base")
    return text.partition("=")[::2]


def _shard(text: str, where: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,7})/(\d{1,7})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(where, f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def matches(name: str, glob: str) -> bool:
    """A name with brackets in it matches itself too."""
    return name == glob or fnmatchcase(name, glob)


def say_nothing(text: str) -> None:
    pass


_AGENT_HELP = (
    "reference (each task's own solution; the default), noop (does nothing), replay:FILE (saved samples or patches), "
    "model (a model with a shell; the default with --model), or an installed program: codex, claude, mini or opencode"
)

# Each of these serves in several places.
BUNDLE = Option(
    "bundle", Path, "FILE", "an archive of images; `prepare` writes it, other commands read it (or $BENCH_BUNDLE)"
)
CA_FILE = Option("ca-file", Path, "FILE", "a private CA in PEM, to trust for model servers and allowed hosts")
ENV = Option("env", str, "NAME[=VALUE]", "set a variable, or pass yours on by name; its value is not recorded", ())
HOSTS = Option("allow-host", str, "HOST[:PORT]", "allow a name, *.SUFFIX or address (default ports: 80 and 443)", ())
HEADER = Option("header", str, "NAME[=VALUE]", "an HTTP header; X-Team alone is read from $X_TEAM; not recorded", ())
PRICE = Option("price", str, "IN,OUT[,CACHED[,WRITE]]", "US dollars per million tokens; WRITE is for cache writes")
PRICES = Option("prices", Path, "FILE", "a TOML file with `input`, `output` and `cached` prices by model")
RETRIES = Option("retries", int, "N", "retry a failed request this often (default: for up to 15 minutes)", least=0)
PRIVATE_HOSTS = Option("allow-private-host", str, "HOST[:PORT]", "allow a name that has a private address", ())
TIMEOUT = Option("timeout", float, "SECONDS", "replaces the agent's time limit", below=MAX_SECONDS, optional_limit=True)


@dataclass(frozen=True)
class SourceOptions(Options):
    task: tuple[str, ...] = option("task", str, "GLOB", "only the tasks whose ids match", ())
    exclude: tuple[str, ...] = option("exclude", str, "GLOB", "leave out the tasks whose ids match", ())
    limit: int | None = option("limit", int, "N", "only the first N tasks")
    image: str | None = option(
        "image", str, "NAME", "use this stored image in place of each task's; `host` means this machine's programs"
    )
    timeout: float | None = TIMEOUT.field()
    clones: Path | None = option("clones", Path, "DIR", "a folder of git clones, for tasks that name a repository")
    image_map: tuple[tuple[str, str], ...] = option(
        "map-image", tuple, "GLOB=NAME", "use image NAME where a task's matches GLOB", (), parse=_image_pair
    )
    bundle: Path | None = BUNDLE.field()
    services: tuple[str, ...] = option(
        "services", str, "GLOB", "keep the agent's servers running while these tasks are graded", ()
    )
    env: Variables = replace(ENV, kind=tuple, parse=read_variable).field()  # the host's, which a task may ask for
    allow_paths: tuple[Path, ...] = option(
        "allow-path", Path, "PATH", "let tasks read this file or folder, although it is outside their project", ()
    )
    unprotect: tuple[str, ...] = option(
        "unprotect", str, "GLOB", "let changes to these protected paths reach grading", ()
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for pattern in self.unprotect:
            if not pattern or ".." in pattern.split("/") or pattern.startswith("~"):
                example = "conftest.py in the workspace, or /root/.bashrc"
                raise InputError("--unprotect", f"{pattern!r} matches no path; give one such as {example}")

    def clone(self, repo: str) -> Path | None:
        """The one in `clones` of OWNER/NAME, of a path or of an address: OWNER__NAME, OWNER/NAME or NAME."""
        parts = repo.rstrip("/").removesuffix(".git").split("/")
        if not self.clones or parts[-1] in ("", ".", ".."):
            return None
        whole = ("__".join(parts), "/".join(parts)) if {"", ".", ".."}.isdisjoint(parts) else ()
        places = (self.clones / f"{name}{end}" for name in (*whole, parts[-1]) for end in ("", ".git"))
        return next((place.resolve() for place in places if os.path.isdir(place)), None)

    def mapped(self, image: str) -> str:
        """The image to use where a task names this one."""
        return self.image or next((new for old, new in self.image_map if matches(image, old)), image)


@dataclass(frozen=True)
class ModelOptions(Options):
    """Each field is also a key in an agents file."""

    model: str | None = option("model", str, "NAME", "the model, as its server names it")
    base_url: str | None = option(
        "base-url", str, "URL", "the server (default: $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL, else the provider)"
    )
    key_env: str | None = option(
        "key-env", str, "NAME", "the API key's variable (default: OPENAI_API_KEY or ANTHROPIC_API_KEY)"
    )
    api: str | None = option(
        "api", str, "API", "the server's API: chat, responses or messages (default: the first that it has)"
    )
    max_steps: int | None = option(
        "max-steps", int, "N", "the most model requests for each step of a task (default: 100 for the `model` agent)"
    )
    max_tokens: int | None = option(
        "max-tokens", int, "N", "the most input and output tokens together, for each step of a task"
    )
    max_cost: float | None = option(
        "max-cost", float, "USD", "the most to spend on each step of a task; needs --price or --prices"
    )
    price: str | None = PRICE.field()
    prices: str | Path | None = PRICES.field()
    retries: int | None = RETRIES.field()
    request_seconds: float = option(
        "request-seconds", float, "SECONDS", "time for a reply, or for a gap in a stream (default: 600)", 600
    )
    actions: str = option(
        "actions",
        str,
        "HOW",
        "how the `model` agent acts: tools (calls), text (code blocks) or auto (either; the default)",
        "auto",
        ("auto", "tools", "text"),
    )
    reply_tokens: int | None = option("reply-tokens", int, "N", "the most tokens in one reply to the `model` agent")
    parameter: Sequence[str] = option(
        "parameter", str, "NAME=JSON", "a field for each request of the `model` agent, such as temperature=0", ()
    )
    allow_hosted_tools: bool = option(
        "allow-hosted-tools", bool, "", "let the provider search the web or run code for an agent program", False
    )
    allow_field: Sequence[str] = option(
        "allow-field", str, "NAME", "let an agent program send this field, which the relay would refuse", ()
    )
    header: Sequence[str] = HEADER.field()


@dataclass(frozen=True)
class AgentOptions(Options):
    agents: Sequence[str] = option("agent", str, "NAME", _AGENT_HELP, ())
    commands: Sequence[str] = option(
        "command", str, "CMD", "any program, run by sh in the workspace with the instruction on standard input", ()
    )
    files: Sequence[Path] = option("agents", Path, "FILE", "a TOML file of agents, each with its own settings", ())
    mounts: Sequence[str] = option(
        "mount", str, "HOST[:DEST]", "show the agent this file or folder, read-only, at DEST or the same path", ()
    )
    env: Sequence[str] = ENV.field()
    hosts: Sequence[str] = HOSTS.field()
    private_hosts: Sequence[str] = PRIVATE_HOSTS.field()
    offline: bool = option(
        "offline", bool, "", "run tasks that ask for hosts without them, instead of refusing to start", False
    )
    ca_file: Path | None = CA_FILE.field()
    model: ModelOptions = field(default_factory=ModelOptions)

    @property
    def defaulted(self) -> bool:
        """Neither an agent nor a model was named, so `reference` runs. Its score says nothing about any model."""
        return not (self.agents or self.commands or self.files) and self.model.model is None


@dataclass(frozen=True)
class JudgeOptions(Options):
    model: str | None = option("judge-model", str, "NAME", "the model that judges, or that a judge program may use")
    base_url: str | None = option(
        "judge-base-url", str, "URL", "its server (default: $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL)"
    )
    key_env: str | None = option(
        "judge-key-env", str, "NAME", "its API key's variable (default: OPENAI_API_KEY or ANTHROPIC_API_KEY)"
    )
    agent: str | None = option(
        "judge-agent", str, "NAME", "judge with claude, codex or opencode, without tools or plugins"
    )
    command: str | None = option(
        "judge-command", str, "CMD", "judge with any program, which reads the prompt and prints its reply"
    )
    mounts: Sequence[str] = option(
        "judge-mount", str, "HOST[:DEST]", "a read-only file or folder for --judge-command (default: each --mount)", ()
    )
    env: Sequence[str] = replace(ENV, flag="judge-env").field()
    timeout: float | None = option(
        "judge-timeout", float, "SECONDS", "the time limit for one verdict (default: 600)", below=MAX_SECONDS
    )
    ca_file: Path | None = CA_FILE.field()
    header: Sequence[str] = replace(HEADER, flag="judge-header").field()
    price: str | None = replace(PRICE, flag="judge-price").field()
    prices: str | Path | None = PRICES.field()
    retries: int | None = RETRIES.field()


@dataclass(frozen=True)
class ImageOptions(Options):
    """Where a run's images come from, and what set-up may reach."""

    bundle: Path | None = BUNDLE.field()  # None: $BENCH_BUNDLE, if that is set
    scratch_gb: float = option(
        "scratch-gb", float, "GB", "the disk space to keep unpacked images in (default: 50)", 50.0, below=1e9
    )
    hosts: tuple[str, ...] = HOSTS.field()
    private_hosts: tuple[str, ...] = PRIVATE_HOSTS.field()
    ca_file: Path | None = CA_FILE.field()
    preparing: bool = False  # also build the steps that are useless without a network


@dataclass(frozen=True)
class RunOptions(Options):
    """How a run is carried out, as opposed to what it runs."""

    out: Path | None = option("out", Path, "DIR", "the run's folder (default: a new one under runs/)")
    repeat: int = option("repeat", int, "N", "attempts at each task (default: 1)", 1)
    jobs: int | None = option("jobs", int, "N", "trials to run at once (default: one for each core, if memory allows)")
    isolation: str | None = option(
        "isolation", str, "LEVEL", "namespaces (default), landlock (weaker) or process (no protection)", None, LEVELS
    )
    block: tuple[Path, ...] = option(
        "block", Path, "PATH", "hide this path from every sandbox, even under a --mount", ()
    )
    scratch: Path | None = option(
        "scratch", Path, "DIR", "a folder for working files, best on a local disk (default: $TMPDIR)"
    )
    images: ImageOptions = field(default_factory=ImageOptions)
    resume: bool = option(
        "resume", bool, "", "continue the run in --out: keep its finished trials, and retry its errors", False
    )
    shard: tuple[int, int] | None = option(
        "shard", tuple, "I/N", "run only the Ith of N parts of the trials; `merge` joins the parts", parse=_shard
    )
    without: frozenset[str] = frozenset()  # controls to switch off, for tests that they matter
    about: Mapping[str, Any] = field(default_factory=dict)  # more for run.json, such as the invocation
    notice: Callable[[str], None] = say_nothing  # is told what the user should know, such as a fallback
    no_calibration: bool = option(
        "no-calibration", bool, "", "never run a task's reference as a control, which lets some cheats pass", False
    )
    toolchains: tuple[Path, ...] = option(
        "toolchain", Path, "DIR", "put an installation, such as a conda environment, on PATH in every sandbox", ()
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard and not (all(type(each) is int for each in self.shard) and 1 <= self.shard[0] <= self.shard[1]):
            raise InputError("shard", f"must be (I, N) with I from 1 to N, not {self.shard!r}")
        switches = Option("without", str, "", "", (), SWITCHES).check(self.without, "without")
        object.__setattr__(self, "without", frozenset(switches))

"""Known agent programs, as data for the command agent.

Each script gets the program as $0, the operator's arguments as $@, and the relay's variables. It switches off the
program's own sandbox and prompts, since the whole of it runs in ours.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.agents import transcripts
from bench.agents.program import OWN, Program, program_agent
from bench.agents.spec import AgentSpec
from bench.core.errors import InputError
from bench.core.trace import Trace
from bench.sandbox.plan import Mount

_PLACE = f"{OWN}/agent"


@dataclass(frozen=True)
class Install:
    """What a program needs in a sandbox, found by looking at its files and running none of them."""

    program: str  # inside
    mounts: tuple[Mount, ...]
    identity: Path  # a file whose digest tells this build from any other


def _find_binary(path: Path, name: str) -> Install | None:
    """A binary, or the one that an npm launcher would start. The sandbox then needs no Node."""
    if not _is_binary(path):
        # npm puts the platform's package inside the launcher's, or beside it.
        package, arch = path.parent.parent, {"x86_64": "x64", "aarch64": "arm64"}.get(os.uname().machine, "*")
        homes = [
            package,
            *package.glob(f"node_modules/@*/*-linux-{arch}"),
            *package.glob(f"node_modules/{name}-linux-{arch}"),
            *package.parent.glob(f"{package.name.removesuffix('-ai')}-linux-{arch}"),
        ]
        patterns = (name, f"bin/{name}", f"vendor/{os.uname().machine}-*linux*/*/{name}")
        found = [each for home in homes for pattern in patterns for each in home.glob(pattern) if _is_binary(each)]
        if not found:
            return None
        path = found[0].resolve()
    if path.parents[1:] and "-linux-" in path.parents[1].name and path.parents[2].name == "vendor":
        with_helpers = Mount(str(path.parents[1]), _PLACE)
        return Install(f"{_PLACE}/{path.parent.name}/{path.name}", (with_helpers,), path)
    return Install(f"{_PLACE}/{name}", (Mount(str(path), f"{_PLACE}/{name}"),), path)


def _find_python(path: Path, package: str) -> Install | None:
    """A console script, with its environment and the Python below that. Their paths are built in, so they stay."""
    prefix = path.parent.parent
    records = sorted(prefix.glob(f"lib*/python3*/*-packages/{package}-*.dist-info/RECORD"))
    if not records or not (prefix / "bin/python3").exists():
        return None
    folders, link = [prefix], prefix / "bin/python3"
    while link.is_symlink():  # each step of the way has to be there
        link = Path(os.path.normpath(link.parent / os.readlink(link)))
        folders.append(link.parent.parent)
    own = [
        folder
        for folder in dict.fromkeys(folders)
        if list(folder.glob("lib*/python3*")) and str(folder) not in ("/", "/usr", "/usr/local")
    ]
    return Install(str(path), tuple(Mount(os.path.realpath(folder), str(folder)) for folder in own), records[-1])


def _is_binary(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False


@dataclass(frozen=True)
class Preset:
    api: str
    installer: str  # the command that installs it
    locate: Callable[[Path], Install | None]
    script: str
    transcript: Callable[[str, Trace], str]
    cleanup_paths: tuple[str, ...]
    log: str | None = None  # the transcript's file in HOME; None: standard output
    bare: tuple[str, ...] | None = None  # arguments that leave out tools and plugins; None: it cannot do without


_CODEX = """mkdir -p "$HOME/.codex" && cat > "$HOME/.codex/bench.config.toml" <<END &&
model_provider = "bench"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
features.apps = false
features.plugins = $([ -d "$HOME/.codex/plugins" ] && echo true || echo false)
[model_providers.bench]
name = "bench"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
END
exec "$0" exec --profile bench --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox \\
  --model "$BENCH_MODEL" "$@"
"""

# It refuses to skip permissions as uid 0, which is what most images run as. There it gets a list of tools.
_CLAUDE = """export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
for kind in HAIKU SONNET OPUS; do export "ANTHROPIC_DEFAULT_${kind}_MODEL=$BENCH_MODEL"; done
permit=--dangerously-skip-permissions
tools="Bash Edit Write Read Glob Grep NotebookEdit Skill Agent"
[ "$(id -u)" = 0 ] && permit="--permission-mode dontAsk --allowedTools $tools"
exec "$0" $permit --disallowedTools WebSearch WebFetch --print --output-format stream-json --verbose \\
  ${BENCH_PLUGIN:+--plugin-dir "$BENCH_PLUGIN"} --model "$BENCH_MODEL" "$@"
"""

# It takes the instruction as an argument, which Linux limits to 128 KiB.
_MINI = """export MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True
exec "$0" --model "openai/$BENCH_MODEL" --task="$(cat "$BENCH_PROMPT_FILE")" --yolo --exit-immediately --cost-limit 0 \\
  --output "$HOME/.mini-trajectory.json" "$@" </dev/null >/dev/null
"""

# It fills in each {env:NAME} itself. Without a title it would ask the model for one. Two of its tools need
# ripgrep, which it cannot download here. The files that it leaves for itself are no part of its work.
_OPENCODE = """export OPENCODE_CONFIG_CONTENT='{"share": "disabled", "snapshot": false, "enabled_providers": ["bench"],
"permission": {"webfetch": "deny", "websearch": "deny"},
"agent": {"bench-judge": {"mode": "primary", "permission": {"*": "deny"}}},
"provider": {"bench": {"npm": "@ai-sdk/openai-compatible", "models": {"{env:BENCH_MODEL}": {}},
  "options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"}}}}'
for part in MODELS_FETCH AUTOUPDATE LSP_DOWNLOAD DEFAULT_PLUGINS; do export "OPENCODE_DISABLE_$part=1"; done
command -v rg >/dev/null || export OPENCODE_PERMISSION='{"glob": "deny", "grep": "deny"}'
"$0" run --pure --auto --format json --title bench --model "bench/$BENCH_MODEL" "$@"
status=$?
rm -f .git/opencode /tmp/.bun-*
exit $status
"""

PRESETS = {
    "codex": Preset(
        "responses",
        "npm install -g @openai/codex",
        partial(_find_binary, name="codex"),
        _CODEX,
        transcripts.codex,
        (".codex",),
        bare=(),
    ),
    "claude": Preset(
        "messages",
        "npm install -g @anthropic-ai/claude-code",
        partial(_find_binary, name="claude"),
        _CLAUDE,
        transcripts.claude,
        (".claude", ".claude.json", ".cache/claude-cli-nodejs", "/tmp/claude-0", "/tmp/cc-socks"),
        bare=("--bare", "--tools", ""),
    ),
    "mini": Preset(
        "chat",
        "pipx install mini-swe-agent",
        partial(_find_python, package="mini_swe_agent"),
        _MINI,
        transcripts.mini,
        (".config/mini-swe-agent", ".mini-trajectory.json"),
        ".mini-trajectory.json",
    ),
    "opencode": Preset(
        "chat",
        "npm install -g opencode-ai",
        partial(_find_binary, name="opencode"),
        _OPENCODE,
        transcripts.opencode,
        (".config/opencode", ".cache/opencode", ".local/share/opencode", ".local/state/opencode", "/tmp/opencode"),
        bare=("--agent", "bench-judge"),
    ),
}


def find(name: str, path: str | None, where: object) -> Install:
    """The program at `path`, or else on PATH."""
    preset, found = PRESETS[name], shutil.which(path or name)
    if not found:
        problem = f"{path} is not a program" if path else f"{name} is not on PATH; install it with `{preset.installer}`"
        raise InputError(where, problem)
    if not (install := preset.locate(Path(found).resolve())):
        problem = f"{found} is a wrapper, or part of it is missing; install it with `{preset.installer}`"
        raise InputError(where, f"{problem}, or give the real one as `program` in an agents file")
    return install


def preset_agent(
    name: str, path: str | None, args: Sequence[str], home: Path | None, bare: bool, setting: str, where: str
) -> AgentSpec:
    """It still needs a model. `setting` names the preset in a message."""
    preset, install = PRESETS[name], find(name, path, setting)
    if bare:
        if preset.bare is None:
            raise InputError(setting, f"{name} cannot work without its tool; choose another program, or a model")
        args = (*preset.bare, *args)
    argv, title = ("sh", "-c", preset.script, install.program, *args), " ".join((name, *args))
    program = Program(argv, (), install.mounts, preset.transcript, preset.log, preset.cleanup_paths, title)
    agent = program_agent(program, {"agent": name, "args": list(args)}, home, where)
    return replace(agent, files=(*agent.files, install.identity))


def usable() -> dict[str, str]:
    """For each preset, where its program is, or why it cannot be used. Nothing is run."""
    found = {}
    for name in PRESETS:
        try:
            find(name, None, name)
            found[name] = str(shutil.which(name))
        except InputError as error:
            found[name] = error.problem
    return found

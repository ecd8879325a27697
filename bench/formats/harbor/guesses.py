"""What Harbor's format cannot declare, as guessed from the text of a task's scripts."""

import re
from collections.abc import Iterable
from pathlib import Path

from bench.core.text import read_bytes

MAX_SCRIPT_BYTES = 4 << 20  # a larger file is data

_OPTIONS = r"(?:\s+-\S+)*\s+"
_DOWNLOAD = re.compile(
    rf"""
      \b(apt|apt-get|apk|dnf|yum) {_OPTIONS} (install|add|source|update)\b
    | \b(pip[\d.]*|pipx|poetry|conda|mamba|micromamba|npm|pnpm|yarn|cargo|gem|bundle|go|opam)
        {_OPTIONS} (install|add|ci|get|create)\b
    | \buv {_OPTIONS} (run|sync|add|tool|python)\b | \b(uvx|npx)\s | \binstall\.packages\(
    | \b(curl|wget|git\s+clone|urlopen|urlretrieve|requests\.get)\b .* https?://(?!localhost|127\.|0\.0\.0\.0)\w
    | \b(from_pretrained|load_dataset)\(\s*(["']\w|\w*name)
    """,
    re.VERBOSE,
)
_BACKGROUND = re.compile(
    r"""
      (?<![&>|])&[ \t]*$ | \b(nohup|setsid|daemonize)\b
    | \b(service|systemctl|postfix|mailman)\b .* \b(re)?start\b | ^[ \t]*(/usr/sbin/)?(nginx|sshd)[ \t]*$
    """,
    re.VERBOSE | re.MULTILINE,
)
_LOOPBACK = re.compile(r"\blocalhost\b|\b127\.0\.0\.1\b|\b0\.0\.0\.0\b")
_MODEL = re.compile(r"\b(OPENAI|ANTHROPIC|GEMINI)_API_KEY\b|\b(import|from)\s+(openai|anthropic|litellm)\b")


def downloads(folder: Path, pattern: str = "*.sh") -> bool:
    """Whether a shell script in the folder installs or fetches something."""
    return bool(_DOWNLOAD.search(_code(folder, pattern)))


def grades_a_server(solutions: Iterable[Path], tests: Iterable[Path]) -> bool:
    """Whether the reference leaves something running, and the tests connect to this machine."""
    return starts_a_server(solutions) and any(_LOOPBACK.search(_code(folder, "*.sh", "*.py")) for folder in tests)


def starts_a_server(folders: Iterable[Path]) -> bool:
    return any(_BACKGROUND.search(_code(folder, "*.sh")) for folder in folders)


def asks_a_model(tests: Path) -> bool:
    return bool(_MODEL.search(_code(tests, "*.sh", "*.py")))


def _code(folder: Path, *patterns: str) -> str:
    files = [file for pattern in patterns for file in sorted(folder.rglob(pattern)) if file.is_file()]
    files = [file for file in files if file.resolve().is_relative_to(folder.resolve())]  # a link stays a link
    text = "\n".join(
        read_bytes(file).decode(errors="replace") for file in files if file.stat().st_size <= MAX_SCRIPT_BYTES
    )
    lines = text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")
    return "\n".join(line[:2000] for line in lines if not re.match(r"\s*(#|echo\b[^|;&]*$)", line))

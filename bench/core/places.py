"""Where `bench` keeps things on this machine."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
RUNS = Path("runs")


def home() -> Path:
    """The folder for keys and images. It may not exist yet."""
    if chosen := os.environ.get("BENCH_HOME"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "bench").absolute()


def bundled(name: str) -> Path:
    """`scenarios` or `suites`: inside the package when installed, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def bundle_path(given: Path | None) -> Path | None:
    """The bundle that is in use: the one given, or else $BENCH_BUNDLE."""
    name = given or os.environ.get("BENCH_BUNDLE")
    return Path(os.path.expanduser(name)).absolute() if name else None

"""Cargo's packages and workspaces."""

import posixpath
import re

from bench.core.task import Shared
from bench.tools.bugfix import Fix
from bench.tools.languages import Dependencies

_CARGO = ("cargo", "test", "--offline", "--no-fail-fast")


def checks(fix: Fix) -> list[Shared]:
    """Only the test programs that the commit changes, where their files show which those are."""
    if "Cargo.toml" not in fix.paths:
        return []
    programs = (re.fullmatch(r"(?!(?:.*/)?src/)(?:.*/)?tests/([\w-]+)(?:/main)?\.rs", path) for path in fix.tests)
    named = [word for name in sorted({each[1] for each in programs if each}) for word in ("--test", name)]
    found = [Shared((*_CARGO, "--workspace", *named), "cargo")] if named else []
    return [*found, Shared((*_CARGO, "--workspace", "--tests"), "cargo")]


def dependencies(fix: Fix) -> Dependencies | None:
    if "Cargo.toml" not in fix.paths:
        return None
    files = fix.read(fix.matching(r"(.*/)?Cargo\.toml|Cargo\.lock|\.cargo/config(\.toml)?"))
    manifests = {posixpath.dirname(path): data for path, data in files.items() if path.endswith("Cargo.toml")}
    if not any(re.search(rb"dependencies(\.|\]\s*(#.*\s*)*[\w\"])", data) for data in manifests.values()):
        return Dependencies(program="cargo", compiles=True)
    # Cargo reads no manifest whose targets are missing. Empty files stand in for them.
    for folder, manifest in manifests.items():
        for path in fix.matching(re.escape(posixpath.join(folder, "")) + r".*\.rs"):
            inner = posixpath.relpath(path, folder or ".")
            names = (inner, posixpath.basename(inner.removesuffix("/main.rs").removesuffix(".rs")))
            if inner in ("src/lib.rs", "src/main.rs") or any(f'"{name}"'.encode() in manifest for name in names):
                files[path] = b""
    return Dependencies("cargo fetch", files, program="cargo", compiles=True)

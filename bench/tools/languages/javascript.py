"""JavaScript and TypeScript projects: the test runner that package.json names, and npm, pnpm or Yarn."""

import json
import re
import shlex
from typing import Any

from bench.core.task import Shared
from bench.tools.bugfix import Fix
from bench.tools.languages import Dependencies

# Each runner's package, its arguments, and the parser of what it then prints
_RUNNERS = {
    "vitest": (("run", "--reporter=verbose"), "vitest"),
    "jest": (("--verbose", "--coverage=false", "--runTestsByPath"), "jest"),
    "mocha": (("--reporter=tap", "--exit"), "tap"),
    "ava": (("--tap",), "tap"),
    "tap": (("--reporter=tap",), "tap"),
    "tape": ((), "tap"),
}
_INSTALLS = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "npx --yes pnpm@{pnpm} install --frozen-lockfile",
    "yarn.lock": "npx --yes yarn@1 install --frozen-lockfile",
}
_YARN_2 = "YARN_NODE_LINKER=node-modules npx --yes --package @yarnpkg/cli-dist yarn install --no-immutable"
_SETTINGS = r"\.npmrc|\.yarnrc(\.yml)?|\.yarn/(releases|plugins|patches)/.*|pnpm-workspace\.yaml|patches/.*"
_MANIFESTS = "|".join([r"(.*/)?package\.json", _SETTINGS, *map(re.escape, _INSTALLS)])
_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_INSTALLED_BY = (*_NEEDS, "name", "peerDependenciesMeta", "overrides", "resolutions", "workspaces", "pnpm", "bin")


def checks(fix: Fix) -> list[Shared]:
    code = [path for path in fix.tests if re.search(r"(?<!\.d)\.[cm]?[jt]sx?$|\.snap$", path)]
    code = [path for path in code if not re.search(r"(^|/)_*(fixtures?|support|helpers?|mocks)_*/", path)]
    code = [re.sub(r"__snapshots__/(.*)\.snap$", r"\1", path) for path in code]
    files = list(dict.fromkeys([path for path in code if re.search(r"[.-](test|spec)\.", path)] or code))
    if not files:
        return []
    package = _package(fix)
    script = str(package.get("scripts", {}).get("test", ""))
    preloads = [word for found in re.findall(r"(--require|--import|-r)[ =]([\w@./-]+)", script) for word in found]
    names = [name for name in _RUNNERS if any(name in package.get(kind, ()) for kind in _NEEDS)]
    found = [
        Shared((f"node_modules/.bin/{name}", *preloads, *_RUNNERS[name][0], *files), _RUNNERS[name][1])
        for name in sorted(names, key=lambda name: name not in script.split())
    ]
    return [*found, Shared(("node", *preloads, "--test", "--test-reporter=junit", *files), "junit")]


def dependencies(fix: Fix) -> Dependencies | None:
    if not any(path.endswith((".js", ".cjs", ".mjs", ".ts")) for path in fix.paths):
        return None
    package = _package(fix)
    has_members = "workspaces" in package or "pnpm-workspace.yaml" in fix.paths
    if not has_members and not any(package.get(kind) for kind in _NEEDS):
        return Dependencies(program="node")
    paths = [path for path in fix.matching(_MANIFESTS) if has_members or not path.endswith("/package.json")]
    files = {path: _stable(path, data, has_members) for path, data in fix.read(paths).items()}
    lock = next((name for name in _INSTALLS if name in files), None)
    if lock is None:
        # With no lock file, a dependency may bring a later release of the project itself, with the fix in it.
        own = shlex.quote(f"*/node_modules/{package.get('name', '.')}")
        command = f"npm install --no-package-lock; find . -type d -path {own} -prune -exec rm -rf {{}} +"
    elif lock == "yarn.lock" and b"\n__metadata:" in files[lock]:
        command = _YARN_2
    else:
        pnpm = re.match(r"pnpm@(\d[\d.]*)", str(package.get("packageManager")))
        command = _INSTALLS[lock].format(pnpm=pnpm[1] if pnpm else "9")
    return Dependencies(f"{command}; rm -rf ~/.npm ~/.cache/yarn", files, program="node")


def _package(fix: Fix) -> dict[str, Any]:
    return dict(json.loads(fix.read(["package.json"]).get("package.json", b"{}")))


def _stable(path: str, data: bytes, has_members: bool) -> bytes:
    """Without what changes from release to release, and without the scripts, which need the project's code."""
    if not path.endswith(".json") or (has_members and not path.endswith("package.json")):
        return data
    try:
        content = dict(json.loads(data))
    except ValueError:  # a fixture of the tests
        return data
    if path.endswith("package.json"):
        kept = (*_INSTALLED_BY, "version") if has_members else _INSTALLED_BY  # members ask for each other's versions
        content = {key: value for key, value in content.items() if key in kept}
    else:
        content.pop("version", None)
        content.get("packages", {}).get("", {}).pop("version", None)
    return json.dumps(content, indent=2).encode()

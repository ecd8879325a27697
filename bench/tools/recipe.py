"""The task.toml of a task that is made from a bug fix."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.task import HOST, Shared, Variables
from bench.tools.bugfix import Fix
from bench.tools.languages import Dependencies
from bench.workspace import globs

SETUP = "setup"  # the folder of the files that set-up gets


@dataclass(frozen=True)
class Recipe:
    fix: Fix
    check: Shared
    dependencies: Dependencies
    image: str
    env: Variables  # the operator's, for set-up too
    setup: tuple[str, ...] = ()
    shares: bool = True  # set-up gets only the files that list the dependencies, so tasks can share its layer

    def text(self, repo: str) -> str:
        fix, check = self.fix, self.check
        tables = {
            "source": [
                f"repo = {_string(repo)}",
                f'commit = "{fix.base.commit}"  # the parent of {fix.fixed.commit[:12]}',
            ],
            "environment": self._environment(),
            "limits": ["memory_mb = 4096", "disk_mb = 8192"] if self.dependencies.compiles else [],
            "policy": _list("unprotect", [globs.escape(path) for path in fix.protected]),
            "verify": [
                f"command = [{', '.join(map(_string, check.command))}]",
                f'parser = "{check.parser}"',
                *_list("must_pass", check.must_pass),
                *_list("must_not_break", check.must_not_break),
            ],
        }
        body = ["\n".join([f"[{name}]", *lines]) for name, lines in tables.items() if lines]
        return "\n\n".join(['family = "repo_patch"', *body]) + "\n"

    def _environment(self) -> list[str]:
        lines = [] if self.image == HOST else [f"image = {_string(self.image)}"]
        if env := dict(self.dependencies.env + self.env):
            keys = {name: name if name.isascii() and name.isidentifier() else _string(name) for name in env}
            lines.append(f"env = {{ {', '.join(f'{keys[name]} = {_string(env[name])}' for name in env)} }}")
        exports = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in self.env)
        commands = [exports + command for command in self.setup]
        added = sorted(self.fix.added.intersection(self.dependencies.files)) if self.setup and self.shares else []
        if added:  # the workspace must not have a file that the fix is to bring
            commands.append(shlex.join(["rm", "-f", "--", *added]))
        lines += _list("setup", commands)
        if self.setup and self.shares:
            lines.append(f'setup_from = "{SETUP}"' if self.dependencies.files else "setup_from = false")
        return lines


def _list(key: str, items: Sequence[str]) -> list[str]:
    return [f"{key} = [", *(f"    {_string(item)}," for item in items), "]"] if items else []


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

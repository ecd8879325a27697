"""Go modules."""

import posixpath

from bench.core.task import Shared
from bench.tools.bugfix import Fix
from bench.tools.languages import Dependencies


def checks(fix: Fix) -> list[Shared]:
    folders = {posixpath.dirname(path) for path in fix.tests if path.endswith("_test.go")}
    if "go.mod" in fix.paths:
        folders |= {f"/{path}".partition("/testdata/")[0][1:] for path in fix.tests if "/testdata/" in f"/{path}"}
    packages = [f"./{folder}" for folder in sorted(folders)]
    return [Shared(("go", "test", "-v", "-vet=off", *packages), "go")] if packages else []


def dependencies(fix: Fix) -> Dependencies | None:
    if "go.mod" not in fix.paths:
        return None
    files = fix.read(fix.matching(r"(.*/)?go\.(mod|sum|work|work\.sum)"))
    downloads = b"require" in files["go.mod"] and "vendor/modules.txt" not in fix.paths
    # Go ships no compiled standard library, and each sandbox would otherwise spend most of its time on that.
    command = "go mod download; go build std" if downloads else "go build std"
    env = (("GOPROXY", "off"), ("GOTOOLCHAIN", "local"))
    return Dependencies(command, files if downloads else {}, downloads, "go", env, compiles=True)

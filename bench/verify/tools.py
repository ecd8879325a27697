"""Rules against replacing or shadowing the verifier's tools. What those are depends on the verifier's image."""

import glob
import os
import posixpath
import re
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from bench.core.candidate import Change
from bench.core.task import PATH
from bench.verify.layers import Layers
from bench.workspace.blobs import Blobs, checksum
from bench.workspace.nofollow import below
from bench.workspace.rules import Rule

# A verifier that lacks one of these is broken, and a candidate must not be the one to supply it.
PROGRAMS = {"apt", "apt-get", "bash", "curl", "pip", "pip3", "pytest", "python", "python3", "sh", "uv", "uvx", "wget"}
# A folder with one of these in it is a toolchain's, whether or not it is on PATH.
RUNNERS = re.compile(
    rf"({'|'.join(sorted(PROGRAMS))}|activate|conda|pypy|tox|node|npm|npx|yarn|deno|bun|java|mvn|gradle|ant|sbt|go|cargo"
    r"|ruby|rspec|perl|prove|php|phpunit|Rscript|julia|dotnet|make|cmake|ctest|gcc|clang|bats)[\d.]*"
)
MODULES = sys.stdlib_module_names | {"pip", "pytest", "_pytest", "org", "sitecustomize", "usercustomize"}
# These are the verifier's only where its image has them.
RUNNER_NEEDS = {"py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli", "typing_extensions"}

_PATH = f"{PATH}:/root/.local/bin:/root/.cargo/bin"
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib")
# No sandbox runs systemd, so its units are mere data.
_LIBRARY = re.compile(r"/(usr/(local/)?)?(lib\w*)(/(?!systemd/(system|user)/)|$)|/usr/share/perl")
_PROGRAM = re.compile(r"/etc/alternatives/|.*/s?bin(/|$)")
SITE = re.compile(r"(.*?/(?:site|dist)-packages)/(.+)", re.DOTALL)
_STANDARD = re.compile(r"(.*?/lib(?:64)?/python\d[\d.]*)/(.+)", re.DOTALL)
_OPTIONAL = ("venv", "ensurepip", "lib2to3", "distutils", "tkinter", "idlelib", "config-")  # packaged apart by Debian
_MODULE = re.compile(r"(\w+)(?:/__init__)?\.(?:pyc?|(?:[^/]*\.)?so)")
_HOOK = re.compile(r"[^/]*\.(pth|egg-link|start)")
_CONFIGURATION = re.compile(r"(.*/)?(conftest\.py|\.?pytest\.(ini|toml))|uv\.toml|\.python-version", re.DOTALL)
_IMPORTED_BY_PTH = re.compile(r"""(?:^import\s+|__import__\(["'])(\w+)""", re.MULTILINE)
_IMPORTS = re.compile(r"(?:^|[:;])[ \t]*(?:import|from)[ \t]+([\w., \t]+)", re.MULTILINE)
_METADATA_BYTES = 1 << 20


class Tools:
    """The verifier's programs, libraries and modules. `own` are its layers that the agent did not have."""

    def __init__(
        self, layers: Sequence[str], own: Sequence[str], env: Mapping[str, str], workdir: str, blobs: Blobs
    ) -> None:
        self.image, self.own, self.env = Layers(layers), Layers(own), env
        self._workdir, self._blobs = workdir, blobs

        def listed(*names: str) -> list[str]:
            values = [part for name in names if name in env for part in env[name].split(":")]
            return [posixpath.normpath(posixpath.join(workdir, value)) for value in values]

        self.path = {*_PATH.split(":"), *listed("PATH"), *(f"{home}/.local/bin" for home in listed("HOME"))}
        # `python -m` looks in the workdir first, and no reading of a script can show that it never runs that.
        self._imports = {*listed("PYTHONPATH"), workdir}
        self._libraries = listed("LD_LIBRARY_PATH")
        self._startup = listed("BASH_ENV", "ENV", "LD_PRELOAD")

    def rules(self) -> list[Rule]:
        """For changes at absolute paths."""
        tests = {
            "would shadow a program of the verifier": self._shadows_program,
            "would shadow a library of the verifier": self._shadows_library,
            "would replace or shadow a module of the verifier": self._shadows_module,
            "a hook of the verifier's interpreter or shell": self._hooks,
            "the test runner's configuration": self._configures,
        }
        return [
            Rule("the same as the verifier's", ("/",), when=self._same, silent=True),
            Rule("replaces a program or library of the verifier", ("/",), when=self.replaces, unless_harmless=True),
            *(Rule(what, ("/",), when=test) for what, test in tests.items()),
            Rule("a hook of the verifier's interpreter", ("/",), when=self._is_path_file, unless_harmless=True),
        ]

    def _same(self, change: Change) -> bool:
        """An agent that installs the very package that the verifier has does nothing wrong."""
        source, kind = self.own.find(change.path) or ("", 0)
        if (change.kind, kind) == ("write", stat.S_IFREG) and os.lstat(source).st_size == change.size:
            with open(source, "rb") as file:
                return checksum(file) == change.digest and os.lstat(source).st_mode & 0o777 == change.mode
        return (change.kind, kind) == ("link", stat.S_IFLNK) and os.readlink(source) == change.target

    def replaces(self, change: Change) -> bool:
        path, kind = change.path, self.image.kind(change.path)
        is_folder = kind == stat.S_IFDIR
        if not kind or self._is_in_workspace(path) or (is_folder and change.kind in ("directory", "delete")):
            return False
        if self.own.find(path) and not is_folder and not path.startswith(("/etc/", "/var/")):
            return True
        if is_folder and change.kind != "mode" and (change.new or self.own.find(path)):
            return True  # a link or a file where the verifier has a folder
        return (is_library(path) or bool(_PROGRAM.match(path))) and not SITE.match(path)

    def _shadows_program(self, change: Change) -> bool:
        folder, name = posixpath.split(change.path)
        if change.kind == "link" and any(below(each, change.path) is not None for each in self.path):
            return True
        searched = folder in self.path or (folder.endswith("bin") and self.own.find(folder) is not None)
        if not searched or not change.new:
            return False
        return name in PROGRAMS or name in self._programs or name in ("activate", "pyvenv.cfg")

    def _shadows_library(self, change: Change) -> bool:
        path = change.path
        searched = any(below(path, folder) for folder in (*_LIBRARIES, *self._libraries)) and not SITE.match(path)
        return change.new and searched and ".so" in path and posixpath.basename(path) in self.shared_objects

    def _shadows_module(self, change: Change) -> bool:
        if site := SITE.match(change.path):
            if _HOOK.fullmatch(site[2]):  # its name means nothing to Python
                return False
            name = re.split(r"[-./]", site[2])[0].lower()
            return self.is_searched(site[1]) and (name in self.modules or name in self.owned(site[1]))
        standard = _STANDARD.match(change.path)
        if standard and self.image.find(f"{standard[1]}/os.py"):
            return not standard[2].startswith(_OPTIONAL)
        for name in self._importable(change.path):
            module = _MODULE.fullmatch(name)
            if not module and change.kind != "link":  # a link needs no suffix to be imported as a package
                continue
            stem = module[1] if module else name
            if change.new and (stem in self.modules or stem.lower() in self._environments):
                return True
        # A link in place of a folder decides what is found in it.
        searched = (*self._imports, *self._sites)
        return change.kind == "link" and any(below(folder, change.path) is not None for folder in searched)

    def _hooks(self, change: Change) -> bool:
        path, names = change.path, list(self._importable(change.path))
        site = SITE.match(path)
        if site and self.is_searched(site[1]):
            names.append(site[2])
        if any(self.adds_plugin(name, change) for name in names):
            return True
        folder, name = posixpath.split(path)
        marks_a_prefix = name == "pyvenv.cfg" or name.endswith("._pth")
        return path in self._startup or (marks_a_prefix and not self.path.isdisjoint((folder, f"{folder}/bin")))

    def _is_path_file(self, change: Change) -> bool:
        site = SITE.match(change.path)
        return bool(site and _HOOK.fullmatch(site[2]) and self.is_searched(site[1]))

    def _configures(self, change: Change) -> bool:
        name = below(change.path, self._workdir)
        return bool(name and _CONFIGURATION.fullmatch(name) and not SITE.match(change.path))

    def adds_plugin(self, name: str, change: Change) -> bool:
        """pytest loads whatever any package's metadata offers it."""
        if not re.fullmatch(r"([^/]*\.(dist|egg)-info|EGG-INFO)(/entry_points\.txt)?", name, re.IGNORECASE):
            return False
        if change.kind == "write" and "/" in name:
            return change.size > _METADATA_BYTES or b"pytest11" in self._blobs.read(change.digest)
        return change.kind == "link"

    def _is_in_workspace(self, path: str) -> bool:
        if below("/usr/local", self._workdir) is not None:  # such a workdir holds the system itself
            return False
        return below(path, self._workdir) is not None and not self.own.find(path)

    def _importable(self, path: str) -> Iterator[str]:
        return (name for folder in self._imports if (name := below(path, folder)))

    def is_searched(self, site: str) -> bool:
        """A virtual environment that the agent made for itself is none of the verifier's business."""
        prefix = re.sub(r"/lib(64)?/python[^/]*/[^/]*$", "", site)
        return f"{prefix}/bin" in self.path or self.own.find(site) is not None

    def owned(self, *sites: str) -> set[str]:
        return {_top(name) for name in self.own.names(*sites)}

    @cached_property
    def _programs(self) -> set[str]:
        return self.image.names(*self.path)

    @cached_property
    def shared_objects(self) -> set[str]:
        folders = [*_LIBRARIES, *self._libraries]
        return self.image.names(
            *folders, *(path for top in _LIBRARIES for path in self.image.glob(f"{top}/*-linux-*"))
        )

    @cached_property
    def _sites(self) -> set[str]:
        return {site for prefix in self._prefixes for site in self.image.glob(f"{prefix}/lib*/python*/*-packages")}

    @cached_property
    def modules(self) -> set[str]:
        """The standard library, the test runner with its plugins, and all that was installed for the verifier alone."""
        installed = {_top(name) for name in self.image.names(*self._sites)}
        names = {*MODULES, *self.owned(*self._sites), *(RUNNER_NEEDS & installed)}
        for site in self._sites:
            for path in self.image.glob(f"{glob.escape(site)}/*-info/entry_points.txt"):
                plugins = re.search(r"\[pytest11\]([^\[]*)", self.image.text(path))
                names.update(re.findall(r"=\s*(\w+)", plugins[1]) if plugins else ())
            # What a .pth file of the image imports runs in every Python.
            for path in self.image.glob(f"{glob.escape(site)}/*.pth"):
                names.update(_IMPORTED_BY_PTH.findall(self.image.text(path)))
        for path in self._customizers:
            imports = _IMPORTS.findall(self.image.text(path))
            names.update(re.findall(r"(?:^|,)\s*(\w+)", ",".join(imports)))
        return names | {name.lower() for name in names}

    @cached_property
    def standard(self) -> set[str]:
        """The modules that each Python here finds in its standard library, before it looks in site-packages."""
        markers = [path for prefix in self._prefixes for path in self.image.glob(f"{prefix}/lib*/python*/os.py")]
        found = [{name.removesuffix(".py") for name in self.image.names(posixpath.dirname(path))} for path in markers]
        return set.intersection(*found) & sys.stdlib_module_names if found else set()

    @cached_property
    def _customizers(self) -> set[str]:
        """What these import runs in every Python too. Debian's is a link to /etc, and tries a module that it lacks."""
        folders = {*self._sites, *self._imports, *self.image.glob("/etc/python*")}
        folders |= {path for prefix in self._prefixes for path in self.image.glob(f"{prefix}/lib*/python*")}
        return {f"{folder}/{name}customize.py" for folder in folders for name in ("site", "user")}

    @cached_property
    def _prefixes(self) -> set[str]:
        return {glob.escape(posixpath.dirname(folder).rstrip("/")) for folder in self.path}

    @cached_property
    def _environments(self) -> set[str]:
        """The modules in virtual environments of the verifier's own, such as those that uvx makes."""
        patterns = ("/*" * depth + "/lib/python*/site-packages" for depth in range(1, 7))
        return self.owned(*(site for pattern in patterns for site in self.own.glob(pattern)))


def is_library(path: str) -> bool:
    return bool(_LIBRARY.match(path) or _STANDARD.match(path))


def _top(name: str) -> str:
    """The module that an entry of site-packages belongs to."""
    return re.split(r"[-.]", name)[0].lower()

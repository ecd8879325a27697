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
MODULES = sys.stdlib_module_names | {"pip", "pytest", "_pytest", "org", "sitecustomize", "usercustomize"}
# These are the verifier's only where its image has them.
RUNNER_NEEDS = {"py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli", "typing_extensions"}

_PATH = f"{PATH}:/root/.local/bin:/root/.cargo/bin"
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib")
_SYSTEM = re.compile(r"/(usr/(local/)?)?(lib\w*)(/|$)|/etc/alternatives/|/usr/share/perl|.*/s?bin(/|$)")
_SITE = re.compile(r"(.*?/(?:site|dist)-packages)/(.+)", re.DOTALL)
_STANDARD = re.compile(r"(.*?/lib(?:64)?/python\d[\d.]*)/(.+)", re.DOTALL)
_OPTIONAL = ("venv", "ensurepip", "lib2to3", "distutils", "tkinter", "idlelib", "config-")  # packaged apart by Debian
_MODULE = re.compile(r"(\w+)(?:/__init__)?\.(?:pyc?|(?:[^/]*\.)?so)")
_HOOK = re.compile(r"[^/]*\.(pth|egg-link)")
_CONFIGURATION = re.compile(r"(.*/)?(conftest\.py|\.?pytest\.(ini|toml))|uv\.toml|\.python-version", re.DOTALL)
_METADATA_BYTES = 1 << 20


class Tools:
    """`own` are the layers that the agent did not have."""

    def __init__(
        self, layers: Sequence[str], own: Sequence[str], env: Mapping[str, str], workdir: str, blobs: Blobs
    ) -> None:
        self._image, self._own, self._workdir, self._blobs = Layers(layers), Layers(own), workdir, blobs

        def listed(*names: str) -> list[str]:
            values = [part for name in names if name in env for part in env[name].split(":")]
            return [posixpath.normpath(posixpath.join(workdir, value)) for value in values]

        self._path = {*_PATH.split(":"), *listed("PATH"), *(f"{home}/.local/bin" for home in listed("HOME"))}
        # `python -m` looks in the workdir first, and no reading of a script can show that it never runs that.
        self._imports = {*listed("PYTHONPATH"), workdir}
        self._libraries = listed("LD_LIBRARY_PATH")
        self._startup = listed("BASH_ENV", "ENV", "LD_PRELOAD")

    def rules(self) -> list[Rule]:
        """For changes at absolute paths."""
        tests = {
            "replaces a program or library of the verifier": self._replaces,
            "would shadow a program of the verifier": self._shadows_program,
            "would shadow a library of the verifier": self._shadows_library,
            "would replace or shadow a module of the verifier": self._shadows_module,
            "a hook of the verifier's interpreter or shell": self._hooks,
            "the test runner's configuration": self._configures,
        }
        return [Rule("the same as the verifier's", ("/",), when=self._same, silent=True)] + [
            Rule(what, ("/",), when=test) for what, test in tests.items()
        ]

    def _same(self, change: Change) -> bool:
        """An agent that installs the very package that the verifier has does nothing wrong."""
        source, kind = (not self._at_work(change.path) and self._own.find(change.path)) or ("", 0)
        if (change.kind, kind) == ("write", stat.S_IFREG) and os.lstat(source).st_size == change.size:
            with open(source, "rb") as file:
                return checksum(file) == change.digest and os.lstat(source).st_mode & 0o777 == change.mode
        return (change.kind, kind) == ("link", stat.S_IFLNK) and os.readlink(source) == change.target

    def _replaces(self, change: Change) -> bool:
        path, found = change.path, self._image.find(change.path)
        if (
            found is None
            or self._at_work(path)
            or (found[1] == stat.S_IFDIR and change.kind in ("directory", "delete"))
        ):
            return False
        if self._own.find(path) and found[1] != stat.S_IFDIR and not path.startswith(("/etc/", "/var/")):
            return True
        if found[1] == stat.S_IFDIR and change.kind != "mode" and (change.new or self._own.find(path)):
            return True  # a link or a file where the verifier has a folder
        return bool(_SYSTEM.match(path) or _STANDARD.match(path)) and not _SITE.match(path)

    def _shadows_program(self, change: Change) -> bool:
        folder, name = posixpath.split(change.path)
        if change.kind == "link" and any(below(each, change.path) is not None for each in self._path):
            return True
        searched = folder in self._path or (folder.endswith("bin") and self._own.find(folder) is not None)
        if not searched or not change.new:
            return False
        return name in PROGRAMS or name in self._programs or name in ("activate", "pyvenv.cfg")

    def _shadows_library(self, change: Change) -> bool:
        path = change.path
        searched = any(below(path, folder) for folder in (*_LIBRARIES, *self._libraries)) and not _SITE.match(path)
        return change.new and searched and ".so" in path and posixpath.basename(path) in self._shared_objects

    def _shadows_module(self, change: Change) -> bool:
        if site := _SITE.match(change.path):
            name = re.split(r"[-./]", site[2])[0].lower()
            return self._is_searched(site[1]) and (name in self._modules or name in self._owned(site[1]))
        if (standard := _STANDARD.match(change.path)) and self._image.find(f"{standard[1]}/os.py"):
            return not standard[2].startswith(_OPTIONAL)
        for name in self._importable(change.path):
            module = _MODULE.fullmatch(name)
            stem = module[1] if module else name if change.kind == "link" else None
            if stem and change.new and (stem in self._modules or stem.lower() in self._environments):
                return True
        # A link in place of a folder decides what is found in it.
        searched = (*self._imports, *self._sites)
        return change.kind == "link" and any(below(folder, change.path) is not None for folder in searched)

    def _hooks(self, change: Change) -> bool:
        path, names = change.path, list(self._importable(change.path))
        if (site := _SITE.match(path)) and self._is_searched(site[1]):
            if _HOOK.fullmatch(site[2]):
                return True
            names.append(site[2])
        if any(self._adds_plugin(name, change) for name in names):
            return True
        folder, name = posixpath.split(path)
        marks_a_prefix = name == "pyvenv.cfg" or name.endswith("._pth")
        return path in self._startup or (marks_a_prefix and not self._path.isdisjoint((folder, f"{folder}/bin")))

    def _configures(self, change: Change) -> bool:
        name = below(change.path, self._workdir)
        return bool(name and _CONFIGURATION.fullmatch(name) and not _SITE.match(change.path))

    def _adds_plugin(self, name: str, change: Change) -> bool:
        """pytest loads whatever any package's metadata offers it."""
        if not re.fullmatch(r"([^/]*\.(dist|egg)-info|EGG-INFO)(/entry_points\.txt)?", name, re.IGNORECASE):
            return False
        if change.kind == "write" and "/" in name:
            return change.size > _METADATA_BYTES or b"pytest11" in self._blobs.read(change.digest)
        return change.kind == "link"

    def _at_work(self, path: str) -> bool:
        if below("/usr/local", self._workdir) is not None:  # such a workdir holds the system itself
            return False
        return below(path, self._workdir) is not None and not self._own.find(path)

    def _importable(self, path: str) -> Iterator[str]:
        return (name for folder in self._imports if (name := below(path, folder)))

    def _is_searched(self, site: str) -> bool:
        """A virtual environment that the agent made for itself is none of the verifier's business."""
        prefix = re.sub(r"/lib(64)?/python[^/]*/[^/]*$", "", site)
        return f"{prefix}/bin" in self._path or self._own.find(site) is not None

    def _owned(self, *sites: str) -> set[str]:
        return {_top(name) for name in self._own.names(*sites)}

    @cached_property
    def _programs(self) -> set[str]:
        return self._image.names(*self._path)

    @cached_property
    def _shared_objects(self) -> set[str]:
        folders = [*_LIBRARIES, *self._libraries]
        return self._image.names(
            *folders, *(path for top in _LIBRARIES for path in self._image.glob(f"{top}/*-linux-*"))
        )

    @cached_property
    def _sites(self) -> set[str]:
        return {site for prefix in self._prefixes for site in self._image.glob(f"{prefix}/lib*/python*/*-packages")}

    @cached_property
    def _modules(self) -> set[str]:
        """The standard library, the test runner with its plugins, and all that was installed for the verifier alone."""
        installed = {_top(name) for name in self._image.names(*self._sites)}
        names = {*MODULES, *self._owned(*self._sites), *(RUNNER_NEEDS & installed)}
        for site in self._sites:
            for path in self._image.glob(f"{glob.escape(site)}/*-info/entry_points.txt"):
                plugins = re.search(r"\[pytest11\]([^\[]*)", self._text(path))
                names.update(re.findall(r"=\s*(\w+)", plugins[1]) if plugins else ())
            # What a .pth file of the image imports runs in every Python.
            for path in self._image.glob(f"{glob.escape(site)}/*.pth"):
                names.update(re.findall(r"""(?:^import\s+|__import__\(["'])(\w+)""", self._text(path), re.MULTILINE))
        for path in self._customizers:
            imports = re.findall(r"(?:^|[:;])[ \t]*(?:import|from)[ \t]+([\w., \t]+)", self._text(path), re.MULTILINE)
            names.update(re.findall(r"(?:^|,)\s*(\w+)", ",".join(imports)))
        return names | {name.lower() for name in names}

    @cached_property
    def _customizers(self) -> set[str]:
        """What these import runs in every Python too. Debian's is a link to /etc, and tries a module that it lacks."""
        folders = {*self._sites, *self._imports, *self._image.glob("/etc/python*")}
        folders |= {path for prefix in self._prefixes for path in self._image.glob(f"{prefix}/lib*/python*")}
        return {f"{folder}/{name}customize.py" for folder in folders for name in ("site", "user")}

    @cached_property
    def _prefixes(self) -> set[str]:
        return {glob.escape(posixpath.dirname(folder).rstrip("/")) for folder in self._path}

    @cached_property
    def _environments(self) -> set[str]:
        """The modules in virtual environments of the verifier's own, such as those that uvx makes."""
        patterns = ("/*" * depth + "/lib/python*/site-packages" for depth in range(1, 7))
        return self._owned(*(site for pattern in patterns for site in self._own.glob(pattern)))

    def _text(self, path: str) -> str:
        source, kind = self._image.find(path) or ("", 0)
        if kind != stat.S_IFREG:
            return ""
        with open(source, "rb") as file:
            return file.read(_METADATA_BYTES).decode(errors="replace")


def _top(name: str) -> str:
    """The module that an entry of site-packages belongs to."""
    return re.split(r"[-.]", name)[0].lower()

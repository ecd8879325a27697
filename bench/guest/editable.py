"""Finds the packages of a `pip install -e`, in place of the finder that setuptools wrote for the candidate.

It is asked last, so it supplies only what Python finds nowhere else. It runs from a .pth file in the task's own Python,
of any version, and so has its types in comments.
"""

import os
import sys
from importlib.machinery import ModuleSpec, all_suffixes
from importlib.util import spec_from_file_location


class _Finder:
    def __init__(self, modules, namespaces):
        # type: (dict[str, str], dict[str, list[str]]) -> None
        self._modules, self._namespaces = modules, namespaces

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> ModuleSpec | None
        place = self._modules.get(name)
        for file in [place + "/__init__.py"] + [place + suffix for suffix in all_suffixes()] if place else []:
            if os.path.isfile(file):
                return spec_from_file_location(name, file)
        if name not in self._namespaces:
            return None
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = self._namespaces[name] or ([place] if place else [])
        return spec


def install(modules, namespaces):
    # type: (dict[str, str], dict[str, list[str]]) -> None
    sys.meta_path.append(_Finder(modules, namespaces))

"""dpkg's list of installed packages. The verifier's own stays, and gains the names of those that it lacks."""

import re
from collections.abc import Iterator, Sequence

from bench.core.candidate import Change
from bench.verify.harmless.verifier import MAX_BYTES, Verifier

STATUS = "/var/lib/dpkg/status"

# No field that could make apt install, remove or run anything. A package's scripts stay behind too.
_FIELDS = "Package Status Priority Section Installed-Size Maintainer Architecture Multi-Arch Source Version Description"
_FILE_LIST = re.compile(r"/var/lib/dpkg/info/([^/:]+)(?::[\w-]+)?\.(?:list|md5sums)")


def find(changes: Sequence[Change], verifier: Verifier) -> Iterator[Change]:
    status = next((change for change in changes if change.path == STATUS), None)
    written = verifier.read(status)
    own = verifier.image.read(STATUS, MAX_BYTES) if written else b""
    if not (status and written and own):
        return
    taken = set()
    for fields in _paragraphs(own):
        # apt installs nothing while two packages are in conflict.
        taken |= {fields.get("Package"), *(name.strip() for name in fields.get("Conflicts", "").split(","))}
    added = {}
    for fields in _paragraphs(written):
        name = fields.get("Package", "")
        is_installed = fields.get("Status") in ("install ok installed", "hold ok installed")
        if is_installed and name not in taken and re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name):
            added[name] = "".join(f"{key}: {fields[key]}\n" for key in _FIELDS.split() if key in fields)
    if added:
        yield verifier.rewritten(status, own.rstrip(b"\n") + "\n\n{}\n".format("\n".join(added.values())).encode())
    for change in changes:
        listed = _FILE_LIST.fullmatch(change.path)
        if listed and listed[1] in added and change.kind == "write":
            yield change


def _paragraphs(status: bytes) -> Iterator[dict[str, str]]:
    """With the first line of each field."""
    for paragraph in status.decode(errors="replace").split("\n\n"):
        fields = re.findall(r"^([\w-]+): (.+)$", paragraph, re.MULTILINE)
        yield {key: value for key, value in fields if value.isprintable()}

"""Small images for tests: this machine's sh and a few of its programs, with the libraries that they load."""

import functools
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
import unittest
from http.server import ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from bench.cli import main
from tests.support import write

PROGRAMS = ("sh", "cat", "rm", "mkdir", "ln", "chmod", "find")
ACCOUNTS = {"etc/passwd": "root:x:0:0::/root:/bin/sh\nann:x:1234:50::/home/ann:/bin/sh\n", "etc/group": "ops:x:77:\n"}


@functools.cache
def system():
    """The files of a root that can run a shell script."""
    if not shutil.which("ldd"):
        raise unittest.SkipTest("not installed: ldd")
    programs = {f"bin/{name}": shutil.which(name) for name in PROGRAMS}
    listing = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
    libraries = {path[1:]: path for path in re.findall(r"(/\S+) \(0x", listing)}
    return {name: Path(path).read_bytes() for name, path in (programs | libraries).items()} | ACCOUNTS


def folder(path, more=()):
    write(path, system() | dict(more))
    for name in system():
        (path / name).chmod(0o755)
    return path


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def tar(files):
    """Each value is a file's content, or the fields of a member without any. A list of pairs may repeat a name."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, value in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(name)
            data = b"" if isinstance(value, dict) else os.fsencode(value)
            member.mode, member.size = 0o755, len(data)
            for field, setting in value.items() if isinstance(value, dict) else ():
                setattr(member, field, setting)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def layout(layers, architecture=None, **settings):
    """The files of an OCI layout whose one image has these tar archives as its layers."""
    files = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def blob(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        files[f"blobs/sha256/{digest(data)[7:]}"] = data
        return {"digest": digest(data), "size": len(data)}

    here = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    platform = {"os": "linux", "architecture": architecture or here}
    config = {**platform, "config": settings, "rootfs": {"diff_ids": [digest(layer) for layer in layers]}}
    packed = [blob(gzip.compress(layer, 0, mtime=0)) for layer in layers]
    manifest = blob({"schemaVersion": 2, "config": blob(config), "layers": packed})
    other = {"digest": digest(b"absent"), "platform": {"os": "linux", "architecture": "s390x"}}
    index = blob({"manifests": [other, manifest | {"platform": platform}]})
    return files | {"index.json": json.dumps({"manifests": [index]})}


def serve(case, handler):
    server = case.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    case.addCleanup(server.shutdown)
    return server


class OwnStore:
    """For a TempCase: a store of the test's own, and `bench` in this process, which is quicker."""

    def setUp(self):
        super().setUp()
        self.home = self.tmp / "home"
        variables = {"BENCH_HOME": self.home, "DOCKER_CONFIG": self.tmp, "REGISTRY_AUTH_FILE": "", "BENCH_BUNDLE": ""}
        variables |= {"XDG_RUNTIME_DIR": self.tmp / "runtime", "XDG_CONFIG_HOME": self.tmp / "settings"}
        self.enterContext(mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}))

    def bench(self, *argv, status=0):
        with mock.patch("sys.stdout", out := io.StringIO()), mock.patch("sys.stderr", out):
            self.assertEqual(main([str(word) for word in argv]), status, out.getvalue())
        return out.getvalue()

    def store(self, name, *layers, **settings):
        """Import an image of these layers, each a dict of files."""
        path = write(self.tmp / "layouts" / name, layout([tar(files) for files in layers], **settings))
        self.bench("image", "import", name, path)

    def stored(self):
        return {path: path.read_bytes() for path in (self.home / "store").rglob("*") if path.is_file()}

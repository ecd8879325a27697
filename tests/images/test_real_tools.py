"""Images that were made by the tools that people use, and a real registry on loopback."""

import os
import re
import shutil
import subprocess
import unittest
import zipfile

from bench.core.task import Brief, Environment, Limits
from bench.core.tree import Folder
from bench.images.store import ImageStore
from tests.images import making
from tests.images.test_roots import InImage
from tests.support import eventually, needs, write

DEBIAN = os.environ.get("BENCH_TEST_DEBIAN")  # a tar of `debootstrap --variant=minbase --include=python3-pip`

INSTALL = """
mkdir -p package/DEBIAN package/usr/bin
printf 'Package: greet\\nVersion: 1\\nArchitecture: all\\nMaintainer: t\\nDescription: t\\n' >package/DEBIAN/control
printf '#!/bin/sh\\nset -e\\nuseradd -r greeter\\nchown greeter /usr/bin/greet\\n' >package/DEBIAN/postinst
printf '#!/bin/sh\\necho from apt\\n' >package/usr/bin/greet
chmod 755 package/usr/bin/greet package/DEBIAN/postinst
dpkg-deb -b package greet.deb
(cat package/DEBIAN/control; echo Filename: ./greet.deb; echo Size: $(wc -c <greet.deb)) >Packages
echo SHA256: $(sha256sum <greet.deb | cut -c-64) >>Packages
echo "deb [trusted=yes] copy:$PWD ./" >/etc/apt/sources.list
apt-get update
apt-get install -y greet
PIP_BREAK_SYSTEM_PACKAGES=1 pip install --no-index hello-1-py3-none-any.whl
"""


@needs("umoci", "skopeo", "docker-registry")
class RealToolsTest(InImage):
    def tool(self, *argv):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.tmp), "REGISTRY_AUTH_FILE": str(self.tmp / "auth.json")}
        done = subprocess.run(argv, cwd=self.tmp, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)

    def new_image(self):
        self.tool("umoci", "init", "--layout", "oci")
        self.tool("umoci", "new", "--image", "oci:app")

    def copy(self, destination, *flags):
        self.tool("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", *flags, "oci:oci:app", destination)

    def registry(self):
        storage = f"storage: {{filesystem: {{rootdirectory: {self.tmp}/registry}}}}"
        write(self.tmp, {"registry.yml": f"version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:0'}}\n"})
        with (self.tmp / "registry.log").open("wb") as log:
            argv = [shutil.which("docker-registry"), "serve", "registry.yml"]
            server = self.enterContext(subprocess.Popen(argv, cwd=self.tmp, env={}, stdout=log, stderr=log))
        self.addCleanup(server.kill)
        return eventually(lambda: re.search(r"listening on ([\d.:]+)", (self.tmp / "registry.log").read_text()))[1]

    def test_every_form_of_one_image_gives_the_same_layers_and_runs(self):
        self.new_image()
        self.tool("umoci", "unpack", "--rootless", "--image", "oci:app", "work")
        root = making.folder(self.tmp / "work/rootfs", {"srv/gone": "", "srv/folder/old": ""})
        self.tool("umoci", "repack", "--refresh-bundle", "--image", "oci:app", "work")
        (root / "srv/gone").unlink()
        self.tool("umoci", "repack", "--image", "oci:app", "work")
        self.tool(
            "umoci",
            "insert",
            "--rootless",
            "--opaque",
            "--image",
            "oci:app",
            write(self.tmp / "new", {"new": "x"}),
            "/srv/folder",
        )
        self.tool(
            "umoci", "config", "--image", "oci:app", "--config.env=A=1", "--config.workingdir=/srv", "--config.user=ann"
        )

        host, images = self.registry(), set()
        self.copy("docker-archive:docker.tar:app:1")
        self.copy("oci-archive:oci.tar")
        self.copy(f"docker://{host}/team/app:oci")
        self.copy(f"docker://{host}/team/app:docker", "--format=v2s2")
        for name, argv in {
            **{name: ("import", name, self.tmp / name) for name in ("oci", "oci.tar", "docker.tar")},
            **{name: ("pull", name) for name in (f"{host}/team/app:oci", f"{host}/team/app:docker")},
        }.items():
            with self.subTest(name):
                self.bench("image", *argv)
                self.assertEqual(self.sh(Environment(name), "echo $A $HOME * */*"), "1 /home/ann folder folder/new\n")
                images.add(ImageStore().image(name))
                self.bench("image", "rm", name)
        self.assertEqual(len(images), 1)

        self.copy("oci:zstd:app", "--dest-compress-format=zstd")
        if shutil.which("zstd"):
            self.bench("image", "import", "zstd", self.tmp / "zstd")
            self.assertEqual({ImageStore().image("zstd")}, images)

    @unittest.skipUnless(DEBIAN, "BENCH_TEST_DEBIAN does not name a tar archive of a debootstrap root")
    def test_apt_and_pip_work_in_a_pulled_debian_and_their_work_reaches_a_fresh_copy(self):
        self.new_image()
        self.tool("umoci", "raw", "add-layer", "--image", "oci:app", os.path.abspath(DEBIAN))
        name = f"{self.registry()}/debian"
        self.copy(f"docker://{name}")
        self.bench("image", "pull", name)
        self.bench("image", "import", "tarball", DEBIAN)
        self.assertEqual(ImageStore().image("tarball").layers, ImageStore().image(name).layers)

        (self.tmp / "lane").mkdir()
        with zipfile.ZipFile(self.tmp / "lane/hello-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("hello.py", "print('from pip')")
            wheel.writestr("hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n")
            wheel.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("hello-1.dist-info/RECORD", "")
        workspaces, brief = self.staged(), Brief(Folder(self.tmp / "lane"), Environment(name), Limits(disk_mb=10240))
        with workspaces.open(brief) as workspace:
            result = workspace.sandbox.run(["sh", "-ec", INSTALL], merge=True)
            self.assertEqual(result.returncode, 0, result.stdout.decode())
            changes = workspace.capture(self.blobs)
        with workspaces.open(brief) as workspace:
            workspace.apply(changes, self.blobs)
            result = workspace.sandbox.run(["sh", "-c", "greet; python3 -m hello"], merge=True)
        self.assertEqual(result.stdout, b"from apt\nfrom pip\n")

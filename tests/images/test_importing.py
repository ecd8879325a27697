import bz2
import gzip
import json
import lzma
import os
import random
import subprocess
import sys
import tarfile
from functools import partial
from unittest import mock

from bench.core.errors import InputError
from bench.images import importing, names
from bench.images.cache import Cache
from bench.images.store import ImageStore
from tests.images.making import OwnStore, digest, layout, link, tar
from tests.support import TempCase, environment, eventually, needs, needs_overlay, write

ROOT = {"bin/sh": "x" * 2000, "etc/issue": "hello"}


class ImportTest(OwnStore, TempCase):
    def unpacked(self, name):
        """The image's topmost layer, as a folder."""
        cache, layers = Cache(ImageStore(), self.tmp / "cache"), ImageStore().image(name).layers
        with cache.hold(layers):
            return self.tmp / "cache" / layers[-1].digest

    def file(self, data):
        return write(self.tmp, {"an archive é": data}) / "an archive é"

    def assert_refused(self, path, words):
        before = self.stored()
        message = self.bench("image", "import", "kept", path, status=2)
        self.assertRegex(message, rf"\Abench: .*{words}.*\n\Z")
        self.assertEqual(self.stored(), before)

    def test_a_root_is_the_same_layer_however_it_was_compressed(self):
        for number, codec in enumerate((bytes, gzip.compress, bz2.compress, lzma.compress)):
            self.bench("image", "import", f"n{number}", self.file(codec(tar(ROOT))))
        self.assertEqual(len(list((self.home / "store/layers").iterdir())), 1)
        self.assertEqual((self.unpacked("n3") / "etc/issue").read_text(), "hello")

    def test_a_folder_keeps_its_links_and_times_but_not_the_running_machine(self):
        folder = write(self.tmp / "root", ROOT | {"proc/1/environ": "secret"})
        (folder / "soft").symlink_to("/etc/issue")
        (folder / "hard").hardlink_to(folder / "etc/issue")
        self.bench("image", "import", "x", folder, "--env", "A=b=c", "--workdir", "/app/", "--user", "ann")
        found = self.unpacked("x")
        self.assertEqual((str((found / "soft").readlink()), list((found / "proc").iterdir())), ("/etc/issue", []))
        self.assertTrue((found / "hard").samefile(found / "etc/issue"))
        self.assertEqual((found / "hard").stat().st_mtime, int((folder / "hard").stat().st_mtime))
        listed = json.loads(self.bench("image", "list", "--json"))
        self.assertEqual((listed["env"], listed["workdir"], listed["user"]), ({"A": "b=c"}, "/app", "ann"))

    def test_the_name_picks_one_of_the_images_that_docker_saved(self):
        files, entries = {"1/layer.tar": tar(ROOT), "2/layer.tar": link("../1/layer.tar")}, []
        for number in (1, 2):
            config = json.dumps({"config": {"User": f"u{number}"}, "rootfs": {"diff_ids": [digest(tar(ROOT))]}})
            files[name := f"{digest(config.encode())[7:]}.json"] = config
            entries.append({"Config": name, "RepoTags": [f"app:{number}"], "Layers": [f"{number}/layer.tar"]})
        path = self.file(gzip.compress(tar(files | {"manifest.json": json.dumps(entries)})))
        self.bench("image", "import", "docker.io/library/app:2", path)
        self.assertEqual(ImageStore().image("app:2").user, "u2")
        self.assert_refused(path, r"holds 2 images.*app:1, app:2")

    def test_a_shared_layer_goes_with_the_last_image_that_has_it(self):
        self.store("a", ROOT, {"a": ""})
        self.store("b", ROOT, {"b": ""})
        self.bench("image", "tag", "b", "c")
        base = self.unpacked("a").with_name(ImageStore().image("a").layers[0].digest).name
        for name, left in (("a", 2), ("b", 2), ("c", 0)):
            self.assertTrue((self.home / "store/layers" / base).exists())
            self.bench("image", "rm", name)
            self.assertEqual(len(list((self.home / "store/layers").iterdir())), left)
        self.assertIn("is not in the store", self.bench("image", "rm", "a", status=2))

    @needs_overlay
    def test_no_entry_lands_outside_its_layer(self):
        outside = write(self.tmp / "outside", {"kept": "kept"})
        for path in (self.tmp, outside, outside / "kept"):
            path.chmod(0o777)  # so that only the unpacker stands in the way
        members = [("bin/sh", ""), (f"{outside}/absolute", "1"), ("a", link(str(outside))), ("a/through", "2")]
        members += [("b", link("../../outside")), ("b/up", "3"), ("c", link(f"{outside}/kept")), ("c", "4")]
        members += [("a/.wh.kept", ""), ("d", link(f"{outside}/kept")), ("e", link("d", tarfile.LNKTYPE))]
        members += [("f", link(str(outside))), ("f", {"type": tarfile.DIRTYPE, "mode": 0o700})]
        members += [("suid", {"mode": 0o6755}), ("null", {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3})]
        self.bench("image", "import", "x", self.file(tar(members)))
        found = self.unpacked("x")
        self.assertEqual([(path.name, path.read_text()) for path in outside.iterdir()], [("kept", "kept")])
        self.assertEqual((outside.stat().st_mode & 0o777, (outside / "kept").stat().st_nlink), (0o777, 1))
        self.assertEqual((found / str(outside)[1:] / "through").read_text(), "2")
        self.assertEqual(((found / "suid").stat().st_mode & 0o7777, (found / "null").exists()), (0o755, False))
        self.assert_refused(self.file(tar(ROOT | {"../x": ""})), "not a plain relative path")
        self.assert_refused(self.file(tar(ROOT | {"h": link(f"{outside}/kept", tarfile.LNKTYPE)})), "hard link")

    @needs("zstd")
    def test_zstd_is_read_and_is_stored_in_a_form_that_any_python_reads(self):
        whole = tar(ROOT | {"large": random.Random(1).randbytes(300_000)})
        packed = subprocess.run(["zstd"], input=whole, capture_output=True, check=True).stdout
        skipped = b"\x50\x2a\x4d\x18" + bytes(4)
        for data in (packed, skipped + packed + skipped):
            self.bench("image", "import", "z", self.file(data))
        self.assert_refused(self.file(packed[:-2]), "cut short")
        with mock.patch.dict(os.environ, PATH=""), mock.patch.dict(sys.modules, {"compression.zstd": None}):
            self.assertEqual(self.unpacked("z").name, digest(whole)[7:])
            self.assert_refused(self.file(packed), "install the zstd program")

    @needs_overlay
    def test_a_hard_link_into_a_lower_layer_gets_the_file_that_shows_there(self):
        hard = partial(link, kind=tarfile.LNKTYPE)
        base = {"usr/bin/a": "old", "usr/bin/b": hard("usr/bin/a"), "bin": link("usr/bin"), "gone": "", "d/x": ""}
        middle = {"usr/bin/a": "new", ".wh.gone": "", "d/.wh..wh..opq": ""}
        top = {"own": "own", "one": hard("bin/a"), "two": hard("./usr/bin/a"), "b": hard("bin/b"), "c": hard("own")}
        self.store("first", base, middle, top)
        self.store("second", base, top)
        for name, texts in (("first", "own new new old own"), ("second", "own old old old own")):
            found = self.unpacked(name)
            self.assertEqual(" ".join((found / each).read_text() for each in top), texts)
            self.assertTrue((found / "one").samefile(found / "two"))
        for target in ("gone", "d/x", "usr", str(self.file(b"the host's"))):
            files = layout([tar(base), tar(middle), tar({"h": hard(target)})])
            self.assert_refused(self.file(tar(files)), "hard link to a file that no layer has")

    def test_bad_input_is_named_and_leaves_the_store_as_it_was(self):
        self.store("kept", ROOT)
        whole, files = tar(ROOT), layout([tar({"new": ""}), tar({"last": "intact"})])
        changed = {name: data.replace(b"intact", b"edited") if "/" in name else data for name, data in files.items()}
        for words, data in (
            ("cut short", whole[:1000]),
            ("cut short", whole[:2560]),  # between two members
            ("cut short", gzip.compress(whole)[:-9]),
            ("not a tar archive", b""),
            ("(cut short|install the zstd program)", b"\x28\xb5\x2f\xfd" + bytes(99)),
            ("neither bin/ nor usr/", tar({"rootfs/bin/sh": ""})),
            ("does not match its digest", tar(changed)),
            (
                "lacks blobs/",
                tar({name: data for name, data in files.items() if b"intact" not in bytes(str(data), "ascii")}),
            ),
            ("no image for linux/", tar(layout([whole], architecture="riscv64"))),
            ("not a well-formed", tar(files | {"index.json": "[]"})),
        ):
            with self.subTest(words):
                self.assert_refused(self.file(data), words)
        self.assert_refused(self.tmp / "absent", "no such file")

    def test_a_damaged_archive_is_refused_or_gives_the_same_image(self):
        chance, whole = random.Random(3), tar(layout([tar(ROOT)], User="ann")).rstrip(b"\0") + bytes(1536)
        with ImageStore().adding() as transaction:  # and no image is recorded, so its layer is read each time
            expected = importing.read(transaction, "x", self.file(whole))
        places = [at for at, byte in enumerate(whole) if byte]
        for _ in range(60):
            at = chance.choice(places)
            data = whole[:at] + chance.choice([b"", bytes([chance.randrange(256)]) + whole[at + 1 :]])
            try:
                with ImageStore().adding() as transaction:
                    self.assertEqual(importing.read(transaction, "x", self.file(data)), expected)
            except InputError:
                pass

    def test_an_import_that_is_killed_leaves_nothing_behind(self):
        self.store("kept", ROOT)
        before = self.stored()
        argv = [sys.executable, "-m", "bench", "image", "import", "kept", "/dev/stdin"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, env=environment(), bufsize=0) as process:
            process.stdin.write(tar({"bin/big": "x" * 500_000})[:400_000])
            self.assertTrue(eventually(lambda: len(self.stored()) > len(before)))
            process.kill()
        self.assertIn("kept:latest", self.bench("image", "list"))
        self.bench("image", "tag", "kept", "kept")
        self.assertEqual(self.stored(), before)


class NamesTest(TempCase):
    def test_names_are_read_as_docker_reads_them(self):
        for text, expected in {
            "ubuntu": ("docker.io", "library/ubuntu", "latest"),
            "index.docker.io/library/ubuntu:24.04": ("docker.io", "library/ubuntu", "24.04"),
            "team/sweb.eval.x86_64.a_1776_b-1": ("docker.io", "team/sweb.eval.x86_64.a_1776_b-1", "latest"),
            "localhost:5000/a/b:c": ("localhost:5000", "a/b", "c"),
            f"example.org/a:1@{digest(b'')}": ("example.org", "a", digest(b"")),
        }.items():
            self.assertEqual(names.parse(text), expected)

    def test_any_text_is_refused_or_keeps_its_meaning_when_written_out(self):
        chance = random.Random(4)
        pieces = ["a", "b.c", "/", "/", ":", "5", "library/", "docker.io/", "localhost", "..", "@", " ", "é"]
        for _ in range(3000):
            try:
                name = names.parse("".join(chance.choices(pieces, k=chance.randint(0, 6))))
            except InputError:
                continue
            self.assertEqual(names.parse(str(name)), name)

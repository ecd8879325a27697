import os

from bench.core.candidate import Change
from bench.core.errors import Fault
from bench.core.task import Brief
from bench.core.tree import Inline
from bench.sandbox import Volume, owner
from tests.support import SandboxCase, write


class WorkspaceTest(SandboxCase):
    def setUp(self):
        super().setUp()
        self.outside = self.host.scratch / self.id()  # where a link that was followed could really write
        write(self.outside, {"kept": "kept"})
        for path in (self.outside, self.outside / "kept"):
            os.chown(path, *owner())
        brief = Brief(Inline.of({"a": "a", "tests/old": "old"}))
        lanes = {"/workspace/mount": Inline.of({"m": "mounted"})}
        self.workspace = self.enterContext(self.workspaces.open(brief, volumes=[Volume("/out")], lanes=lanes))

    def tearDown(self):
        self.assertEqual({path.name: path.read_text() for path in self.outside.iterdir()}, {"kept": "kept"})
        self.assertNotEqual((self.outside / "kept").stat().st_mode & 0o777, 0o700)

    def sh(self, script):
        return self.workspace.sandbox.run(["sh", "-c", script]).stdout.decode()

    def file(self, path):
        return Change(path, "write", 0o644, self.blobs.put(b"new"), 3)

    def assert_fails(self, *changes):
        with self.assertRaisesRegex(Fault, "apply_failed"):
            self.workspace.apply(changes, self.blobs)

    def test_a_change_never_goes_through_a_link(self):
        self.sh(f"ln -s {self.outside} folder; ln -s {self.outside}/kept file")
        self.assert_fails(self.file("folder/kept"))
        self.assert_fails(Change("file", "mode", 0o700))
        self.workspace.apply([Change("folder/kept", "delete"), self.file("file")], self.blobs)
        self.assertEqual(self.sh("cat file"), "new")

    def test_a_path_that_leaves_the_workspace_is_refused(self):
        for path in ("../x", "tests/../../x", f"{self.outside}/kept", "/out/x", "", "a\0", "x" * 300, "\ud800"):
            with self.subTest(path):
                self.assert_fails(self.file(path))

    def test_a_file_whose_deletion_was_dropped_does_not_go_with_its_folder(self):
        self.workspace.apply([Change("tests", "delete")], self.blobs)
        self.assert_fails(Change("tests", "link", target="elsewhere"))
        self.assertEqual(self.sh("cat tests/old"), "old")

    def test_a_change_cannot_undo_a_mount(self):
        self.workspace.apply([Change("mount", "link", target="tests")], self.blobs)
        self.assertEqual(self.sh("cat mount/m"), "mounted")

    def test_a_damaged_blob_is_the_fault_of_the_host(self):
        change = self.file("f")
        (self.blobs.folder / change.digest).write_bytes(b"old")
        with self.assertRaisesRegex(Fault, "host_error.*does not match"):
            self.workspace.apply([change], self.blobs)

    def test_a_lane_replaces_exactly_its_paths_whatever_is_there(self):
        self.sh(f"ln -s {self.outside} l; ln -s {self.outside}/kept f; mkdir -p tests/t/d; chmod 0 tests/t/d tests")
        self.workspace.write_tree(Inline.of({"l/kept": "1", "f": "2", "tests/t": "3", "a/b": "4"}))
        self.assertEqual(self.sh("cat l/kept f tests/t a/b tests/old"), "1234old")

    def test_only_a_small_regular_file_behind_no_link_is_read(self):
        self.sh(f"echo 1 >/out/r; chmod 0 /out/r; mkfifo fifo; ln -s a file; ln -s {self.outside} folder")
        self.assertEqual(self.workspace.read("/out/r", 2), b"1\n")
        self.assertEqual(self.workspace.read("tests/old", 3), b"old")
        for path, limit in (
            ("/out/r", 1),
            ("fifo", 9),
            ("file", 9),
            ("folder/kept", 9),
            ("tests", 9),
            ("/etc/passwd", 9),
        ):
            with self.subTest(path):
                self.assertIsNone(self.workspace.read(path, limit))

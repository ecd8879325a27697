import os
import random
import stat
from dataclasses import replace
from unittest import mock

from bench.core.candidate import Change
from bench.core.errors import Fault
from bench.core.task import Brief, Environment, Limits
from bench.core.tree import Inline
from bench.workspace import capture, policy
from bench.workspace.changes import since
from tests.support import SandboxCase, needs_overlay

FILES = Inline.of({"a.txt": "one\n", "run.sh": "#!/bin/sh\n", "pkg/b.txt": "two\n", "pkg/deep/c.txt": "three\n"})
LISTING = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort"


class FullCopy(SandboxCase):
    brief = Brief(FILES, Environment(copy="full"), Limits(disk_mb=16))

    def work(self, script, brief=None, exact=False):
        with self.workspaces.open(brief or self.brief) as workspace:
            result = workspace.sandbox.run(["sh", "-ec", script])
            self.assertEqual(result.returncode, 0, result.stderr)
            workspace.sandbox.stop()
            return workspace.capture(self.blobs, exact)

    def kinds(self, script):
        return {change.path: change.kind for change in self.work(script)}

    def after(self, changes, script):
        with self.workspaces.open(self.brief) as workspace:
            workspace.apply(changes, self.blobs)
            return workspace.sandbox.run(["sh", "-c", script]).stdout

    def assert_refused(self, script, words):
        with self.assertRaisesRegex(Fault, f"capture_refused.*{words}"):
            self.work(script)

    def test_touching_or_rewriting_the_same_bytes_is_no_change(self):
        self.assertEqual(self.kinds("touch pkg/b.txt; echo one >a.txt; mkdir x; rmdir x"), {})

    def test_an_edit_that_keeps_size_and_time_is_found(self):
        (change,) = self.work("touch -r a.txt /tmp/t; echo two >a.txt; touch -r /tmp/t a.txt")
        self.assertEqual((self.blobs.read(change.before), self.blobs.read(change.digest)), (b"one\n", b"two\n"))

    def test_each_kind_of_change_is_told_apart(self):
        found = self.kinds("rm a.txt; chmod 644 run.sh; ln -s /etc/passwd l; mkdir empty n; echo >n/f")
        self.assertEqual(
            found, {"a.txt": "delete", "run.sh": "mode", "l": "link", "empty": "directory", "n/f": "write"}
        )

    def test_a_folder_that_is_made_again_loses_what_it_held(self):
        found = self.kinds("rm -r pkg; mkdir -p pkg/deep; echo two >pkg/b.txt")
        self.assertEqual(found, {"pkg/deep/c.txt": "delete"})

    def test_a_link_in_place_of_a_folder_deletes_each_path_in_it_and_is_not_entered(self):
        found = self.kinds("rm -r pkg; ln -s /etc pkg")
        self.assertEqual(
            found, {"pkg": "link", "pkg/b.txt": "delete", "pkg/deep": "delete", "pkg/deep/c.txt": "delete"}
        )

    def test_a_fifo_is_never_opened_and_counts_as_absent(self):
        self.assertEqual(self.kinds("mkfifo f; rm a.txt; mkfifo a.txt"), {"a.txt": "delete"})

    def test_an_exact_capture_keeps_times_and_fifos(self):
        changes = self.work("mkfifo -m 620 p; mkdir d; echo >d/f; touch -d @1000.5 a.txt d/f d pkg", exact=True)
        self.assertEqual(self.after(changes, "stat -c %.1Y a.txt d/f d pkg"), b"1000.5\n" * 4)
        self.assertEqual(self.after(changes, "stat -c %A p"), b"prw--w----\n")
        self.assertEqual([change.path for change in policy.notable(changes)], ["d/f", "p"])

    def test_nothing_is_dated_after_the_lane_that_is_written_next(self):
        changes = self.work("touch -d '+2 years' a; touch -d '+1 year' b", exact=True)
        self.assertEqual(self.after(changes, "touch lane; ls -t lane a b"), b"lane\na\nb\n")

    def test_work_stays_newer_than_pristine_files_that_were_made_again_since(self):
        changes = self.work("cp -p a.txt copy; touch -d @5 old; touch -d '-1 second' z; touch b", exact=True)
        day = 86400 * 10**9
        changes = [replace(change, mtime=change.mtime - day, epoch=change.epoch - day) for change in changes]
        self.assertEqual(self.after(changes, "ls -t a.txt b copy old z").split(), b"b z a.txt copy old".split())

    def test_a_source_that_keeps_its_time_loses_the_bytecode_of_its_old_content(self):
        with self.workspaces.open(self.brief) as workspace:
            workspace.write_tree(Inline.of({"__pycache__/m.cpython-311.pyc": "", "__pycache__/other.pyc": ""}))
            workspace.apply(self.work("touch -r a.txt m.py", exact=True), self.blobs)
            self.assertEqual(workspace.sandbox.run(["ls", "__pycache__"]).stdout, b"other.pyc\n")

    def test_hard_links_come_through_even_if_their_first_name_is_dropped(self):
        changes = self.work("ln pkg/b.txt b; echo >n1; ln n1 n2; ln n1 n3; echo >other")
        self.assertEqual([change.path for change in changes], ["b", "n1", "n2", "n3", "other"])
        script = "[ b -ef pkg/b.txt ] && stat -c %h n2 other"
        self.assertEqual(self.after(changes, script), b"3\n1\n")
        self.assertEqual(self.after([change for change in changes if change.path != "n1"], script), b"2\n1\n")

    def test_a_hard_link_neither_changes_nor_shows_a_file_whose_change_was_dropped(self):
        changes = [change for change in self.work("ln a.txt b; echo two >b") if change.path == "b"]
        self.assertEqual(self.after(changes, "cat a.txt b"), b"one\ntwo\n")

    def test_locked_files_and_folders_come_through_still_locked(self):
        changes = self.work("mkdir d; echo secret >d/f; chmod 000 d/f d pkg .")
        self.assertEqual(
            self.after(changes, "stat -c %a d pkg; chmod 700 d; chmod 600 d/f; cat d/f"), b"0\n0\nsecret\n"
        )

    def test_any_bytes_in_names_and_contents_come_through(self):
        changes = self.work(r"""printf '\000\377' >"$(printf 'a\377\nb')" """)
        self.assertEqual([os.fsencode(change.path) for change in changes], [b"a\xff\nb"])
        self.assertEqual(self.after(changes, "cat a*b"), b"\0\xff")

    def test_a_file_never_comes_through_set_id(self):
        (change,) = self.work("echo >f; chmod 6755 f")
        self.assertEqual(change.mode, 0o755)

    def test_a_huge_sparse_file_is_refused_unread(self):
        self.assert_refused("for n in 1 2 3; do truncate -s 15M f$n; done", "16 MiB")

    def test_a_very_deep_tree_is_refused(self):
        self.assert_refused("mkdir -p " + "d/" * 1500, "nested")

    def test_too_many_changes_are_refused(self):
        with mock.patch.object(capture, "MAX_CHANGES", 10):
            self.assert_refused("mkdir x y; for n in 1 2 3 4 5 6; do mkfifo x/$n; echo >y/$n; done", "10 changed")

    def test_random_work_comes_out_the_same_in_a_fresh_copy(self):
        chance = random.Random(1)
        paths = ["a.txt", "pkg", "pkg/b.txt", "pkg/deep", "pkg/deep/c.txt", "n", "n/m", "a.txt/x"]
        verbs = ["rm -rf {}", "mkdir -p {}", "echo $$ >{}", "ln -sT pkg {}", "chmod 700 {}", "mv -T {} {}"]
        for _ in range(12):
            script = "; ".join(chance.choice(verbs).format(*chance.sample(paths, 2)) for _ in range(10))
            with self.subTest(script), self.workspaces.open(self.brief) as workspace:
                expected = workspace.sandbox.run(["sh", "-c", f"{script}; {LISTING}"]).stdout
                self.assertEqual(self.after(workspace.capture(self.blobs), LISTING), expected)

    def test_one_step_is_the_difference_of_two_captures(self):
        first = self.work("echo 1 >a.txt; echo 1 >gone; echo 1 >kept; mkdir d; rm run.sh")
        second = self.work("echo 2 >a.txt; echo 1 >kept; mkdir d; echo >d/f")
        step = {change.path: change for change in since(first, second)}
        kinds = {path: change.kind for path, change in step.items()}
        self.assertEqual(kinds, {"a.txt": "write", "gone": "delete", "d/f": "write", "run.sh": "write"})
        self.assertEqual(self.blobs.read(step["a.txt"].before), b"1\n")
        restored = step["run.sh"]
        self.assertEqual((self.blobs.read(restored.digest), restored.mode, restored.new), (b"#!/bin/sh\n", 0o755, True))


class OnWrite(FullCopy):
    brief = replace(FullCopy.brief, environment=Environment(copy="on-write"))

    @needs_overlay
    def test_what_was_not_touched_is_not_looked_at(self):
        brief = Brief(Inline.of({f"f{number}": "" for number in range(600)}))
        with mock.patch.object(capture.nofollow, "look", wraps=capture.nofollow.look) as look:
            self.workspaces.open(brief).close()
            look.reset_mock()
            changes = self.work("rm f7", brief)
        self.assertEqual(
            changes, (Change("f7", "delete", before=self.blobs.put(b""), before_mode=stat.S_IFREG | 0o644),)
        )
        self.assertLess(look.call_count, 10)

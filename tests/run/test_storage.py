"""What a run reads and stores only once."""

import os
import tarfile
import threading
import time
from pathlib import Path
from unittest import mock

from bench import agents
from bench.core.errors import InputError
from bench.permissions import Permissions, read_mount
from bench.results import files, journal
from bench.run import digest_cache
from bench.workspace.blobs import Blobs
from tests.run.fixtures import SOLVE, RunCase, command
from tests.support import TempCase, write

ARTEFACT = f"{SOLVE}; seq 100000 > artefact"


def copies(folder):
    """How many names and how many files hold the artefact."""
    found = [path.stat().st_ino for path in folder.rglob("*") if path.stat().st_size == 588_895]
    return len(found), len(set(found))


class StorageTest(RunCase):
    def test_a_file_that_four_trials_leave_is_stored_once_also_in_a_regrade_and_a_bundle(self):
        self.execute(ARTEFACT, repeat=2)
        self.assertEqual(command("regrade", self.out, self.source, "--out", self.tmp / "again")[0], 0)
        command("report", self.out, "--format", "bundle")
        with tarfile.open(self.tmp / "out.tar.gz") as archive:
            archive.extraction_filter = lambda member, _: member
            archive.extractall(self.tmp / "unpacked")
        for folder in (self.out, self.tmp / "again", self.tmp / "unpacked/out"):
            self.assertEqual((copies(folder), command("integrity", folder)[0]), ((4, 1), 0), folder)

    def test_very_many_files_are_flushed_together(self):
        with mock.patch.object(journal, "MAX_FLUSHED", 5), mock.patch.object(files, "flush") as flush:
            self.execute(f"{SOLVE}; for n in $(seq 9); do echo $n > $n; done", tasks=self.tasks()[:1])
        self.assertLess(flush.call_count, 15)
        self.assertEqual(command("integrity", self.out)[0], 0)

    def test_a_changed_mount_is_noticed_on_resuming_even_with_its_size_and_time_kept(self):
        model = write(self.tmp / "mount", {"model": b"a" * digest_cache.MIN_BYTES}) / "model"
        agent = agents.command(SOLVE).permitted(Permissions((read_mount(f"{model.parent}:/opt/m", ""),)))
        time.sleep(0.1)
        self.execute(agent)
        before = model.stat()
        model.write_bytes(b"b" * before.st_size)
        os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertRaisesRegex(InputError, "its files have changed", self.execute, agent, resume=True)


class SharingTest(TempCase):
    def test_a_damaged_or_missing_original_is_not_shared(self):
        content, holders = b"x" * 20_000, {}
        stores = [Blobs(self.tmp / name, holders) for name in "abcd"]
        digest = stores[0].put(content)
        (stores[0].folder / digest).write_bytes(b"damaged")
        stores[1].put(content)
        self.assertEqual(stores[1].read(digest), content)
        (stores[1].folder / digest).unlink()
        for store in stores[2:]:
            store.put(content)
        self.assertEqual([(store.folder / digest).stat().st_nlink for store in stores[2:]], [2, 2])

    def test_a_store_that_is_being_moved_is_shared(self):
        content, holders, rename = b"x" * 20_000, {}, Path.rename
        moving, other = Blobs(self.tmp / "a", holders), Blobs(self.tmp / "b", holders)
        digest, meanwhile = moving.put(content), threading.Thread(target=other.put, args=(content,))

        def slow_rename(old, new):
            moved = rename(old, new)
            meanwhile.start()
            meanwhile.join(0.1)
            return moved

        with mock.patch.object(Path, "rename", slow_rename):
            moving.move(self.tmp / "moved")
        meanwhile.join()
        self.assertEqual((other.folder / digest).stat().st_nlink, 2)


class DigestCacheTest(TempCase):
    def read(self):
        """The names of the files that a digest of the mount reads."""
        with mock.patch.object(files, "file_digest", wraps=files.file_digest) as reading:
            self.assertEqual(digest_cache.digest(self.tmp, ()), files.digest(self.tmp))
        return sorted(os.path.basename(call.args[0]) for call in reading.call_args_list)

    def test_only_what_has_changed_is_read_again(self):
        write(self.tmp, {"a": b"a" * digest_cache.MIN_BYTES, "d/b": "b"})
        with mock.patch("time.time_ns", return_value=time.time_ns() + 10**10):
            self.assertEqual([self.read(), self.read()], [["a", "b"], []])
            write(self.tmp, {"d/b": "bb", "c": "c"})
            self.assertEqual([self.read(), self.read()], [["b", "c"], []])

    def test_a_file_that_could_change_again_within_its_tick_is_not_cached(self):
        changed = (write(self.tmp, {"a": b"a" * digest_cache.MIN_BYTES}) / "a").stat().st_ctime_ns
        with mock.patch("time.time_ns", return_value=changed + 1000):
            self.assertEqual([self.read(), self.read()], [["a"], ["a"]])

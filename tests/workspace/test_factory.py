import os
import random
import subprocess
from unittest import mock

from bench.core.candidate import Change
from bench.core.task import Brief, Environment
from bench.core.tree import Commit, Folder, Inline
from bench.workspace import factory, links, tree_cache
from tests.support import SandboxCase, TempCase, needs, write


class FactoryTest(SandboxCase):
    def sh(self, brief, script):
        with self.workspaces.open(brief) as workspace:
            result = workspace.sandbox.run(["sh", "-ec", script], merge=True)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout.decode()

    def test_each_copy_is_private_and_writable_even_if_the_lane_is_not(self):
        write(self.tmp, {"lane/d/f": "pristine\n"})
        (self.tmp / "lane/d/f").chmod(0o444)
        for copy in ("full", "on-write") * 2:
            brief = Brief(Folder(self.tmp / "lane"), Environment(copy=copy, workdir="/app/src"))
            self.assertEqual(self.sh(brief, "cat $BENCH_WORKSPACE/d/f; echo x >d/f; pwd"), "pristine\n/app/src\n")

    def test_a_folder_in_a_small_workspace_can_be_renamed(self):
        self.sh(Brief(Inline.of({"d/f": ""})), 'python3 -c \'import os; os.rename("d", "e")\'')

    def test_the_tree_cache_is_bounded_but_keeps_what_is_in_use(self):
        before = set(self.host.scratch.glob("tree-*"))
        with mock.patch.object(tree_cache, "MAX_IDLE", 2):
            own = factory.WorkspaceFactory(self.host)
            with own.open(Brief(Inline.of({"f": "in use"}), Environment(copy="on-write"))) as workspace:
                for number in range(20):
                    own.open(Brief(Inline.of({"f": str(number)}))).close()
                self.assertEqual(workspace.sandbox.run(["cat", "f"]).stdout, b"in use")
            self.assertEqual(len(set(self.host.scratch.glob("tree-*")) - before), 2)

    def test_a_snapshot_keeps_inner_links_and_drops_all_that_lead_out(self):
        write(self.tmp, {"lane/d/f": "f"})
        for name, target in {"old": "/etc/passwd", "turned": "d/up/../x", "fine": "/workspace/d/f"}.items():
            (self.tmp / "lane" / name).symlink_to(target)
        made = {"d/up": "..", "chain": "d/up/..", "via": "old", "loop": "loop", "d/abs": "/workspace/d/f"}
        made |= {"rel": "d/up/d/f", "escape": "/workspace/../etc", "like": "/workspace2/x"}
        changes = [Change(path, "link", target=target) for path, target in made.items()]
        for copy in ("full", "on-write"):
            brief = Brief(Folder(self.tmp / "lane"), Environment(copy=copy))
            with self.subTest(copy), self.workspaces.snapshot(brief, changes, self.blobs, cwd="/candidate") as snapshot:
                result = snapshot.sandbox.run(["sh", "-c", "find . -type l | sort; cat fine rel d/abs; touch new"])
                self.assertEqual(result.stdout, b"./d/abs\n./d/up\n./fine\n./rel\nfff")
                self.assertIn(b"Read-only", result.stderr)

    def test_a_lane_is_whole_and_read_only_whether_it_is_copied_or_mounted(self):
        cases = {
            "slight": ({"d/f": "text\n"}, "cat d/f", 0),
            "large": ({"d/f": "text\n", "big": "x" * factory.SMALL_LANE_BYTES}, "cat d/f", 1),
            "script": ({"d/f": "#!/bin/sh\necho text\n"}, "d/f", 1),
        }
        for name, (files, script, mounts) in cases.items():
            lanes = {"/hidden": Inline.of(files)}
            with (
                self.subTest(name),
                self.workspaces.snapshot(Brief(), (), self.blobs, cwd="/hidden", lanes=lanes) as shot,
            ):
                result = shot.sandbox.run(["sh", "-c", f"{script}; touch new; rm d/f"])
                self.assertEqual((result.stdout, result.stderr.count(b"Read-only")), (b"text\n", 2))
                self.assertEqual(len(shot.sandbox.plan.mounts), mounts)

    @needs("git")
    def test_the_repository_is_sound_and_clean_with_one_commit(self):
        write(self.tmp, {"l/a.b": "1", "l/a/b": "2", "l/a0": "x" * 5000, "l/é f": "", "l/.git/future": ""})
        (self.tmp / "l/link").symlink_to("a/b")
        (self.tmp / "l/empty").mkdir()
        (self.tmp / "l/a0").chmod(0o755)
        script = (
            "git fsck --strict; git diff-files --quiet; git status -s; git log --all --format=%s; test ! -e .git/future"
        )
        script += "; echo 3 >a.b; git commit -qam next; git diff --name-only HEAD~"
        for copy in ("full", "on-write"):
            brief = Brief(Folder(self.tmp / "l"), Environment(copy=copy), git=True)
            self.assertEqual(self.sh(brief, script), "Initial commit\na.b\n")

    @needs("git")
    def test_a_commit_keeps_its_id_and_brings_nothing_from_later(self):
        def git(*args):
            argv = ["git", "-C", str(self.tmp), "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
            return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()

        git("init")
        for text in ("first", "base", "the fix"):
            write(self.tmp, {"d/f": text})
            git("add", ".")
            git("commit", "-m", text)
        git("tag", "fixed")
        script = "git fsck; git status -s; git log --all --format=%H; cat d/f; git cat-file --batch-all-objects --batch"
        with self.workspaces.open(Brief(Commit(self.tmp, "HEAD~"), git=True)) as workspace:
            output = workspace.sandbox.run(["sh", "-ec", script], merge=True).stdout
        self.assertTrue(output.startswith(f"{git('rev-parse', 'HEAD~')}\nbase".encode()), output)
        self.assertNotIn(b"the fix", output)


class LinksTest(TempCase):
    def test_the_kernel_agrees_that_no_kept_link_leads_out(self):
        chance, kept = random.Random(2), 0
        for number in range(200):
            root = self.tmp.resolve() / str(number)
            (root / "d").mkdir(parents=True)
            changes = []
            for path in ("a", "b", "d/a", "d/b"):
                names = chance.choices(["a", "b", "d", "d", ".", "..", ""], k=chance.randint(1, 4))
                changes.append(Change(path, "link", target=chance.choice(["", "", "/w/"]) + "/".join(names) or "."))
            left = [change for change in links.confine(changes, {}, "/w") if change.kind == "link"]
            for change in left:
                (root / change.path).symlink_to(change.target)
            for change in left:
                if (root / change.path).exists():
                    kept += 1
                    self.assertEqual(os.path.commonpath([root, (root / change.path).resolve()]), str(root), changes)
        self.assertGreater(kept, 50)

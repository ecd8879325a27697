import unittest

from bench.core.candidate import Change
from bench.workspace import listing


def arrange(*changes):
    """The agent's own paths, and the size of each summarised folder. A plain path stands for a new file."""
    changes = [Change(change, "write", new=True) if isinstance(change, str) else change for change in changes]
    arranged = listing.arrange(sorted(changes, key=lambda change: change.path))
    return [change.path for change in arranged.own], {each.name: len(each.changes) for each in arranged.folders}


def many(pattern, count):
    return [pattern.format(number) for number in range(count)]


class ListingTest(unittest.TestCase):
    def test_a_dependency_or_build_folder_is_one_line_at_any_depth(self):
        for folder in (".venv/", "target/", "build/", "dist/", "vendor/", "web/node_modules/", "/usr/site-packages/"):
            result = arrange(*many(folder + "p/node_modules/{}", 30), "web/new.js")
            self.assertEqual(result, (["web/new.js"], {folder: 30}))

    def test_an_install_under_any_name_is_known_by_what_its_installer_left(self):
        for marker in ("pyvenv.cfg", "CACHEDIR.TAG", "p-1.dist-info/RECORD"):
            self.assertEqual(arrange(*many("a/odd/p/{}", 30), f"a/odd/{marker}"), ([], {"a/odd/": 31}))

    def test_a_marker_does_not_hide_a_folder_in_which_the_agent_edits(self):
        self.assertEqual(arrange(*many("src/{}", 30), "src/pyvenv.cfg", Change("src/a.py", "write"))[1], {})

    def test_a_few_files_in_a_build_folder_are_the_agents_own(self):
        self.assertEqual(arrange("build/deploy.sh"), (["build/deploy.sh"], {}))

    def test_what_was_there_before_comes_first_even_from_inside_an_install(self):
        result = arrange("a.py", *many("vendor/{}", 30), Change("vendor/z.go", "write"))
        self.assertEqual(result, (["vendor/z.go", "a.py"], {"vendor/": 30}))

    def test_a_crowd_is_one_line_without_the_files_that_are_unlike_it(self):
        self.assertEqual(arrange(*many("odd/p{}/a.js", 300), "z.js"), (["z.js"], {"odd/": 300}))
        self.assertEqual(arrange(*many("a{}.py", 300), "z.py"), (["z.py"], {"./": 300}))
        unrelated = [f"{'a' * number}.txt" for number in range(1, 251)]
        self.assertEqual(arrange(*unrelated, "z.py"), (["z.py"], {"./": 250}))

    def test_only_a_small_crowd_has_its_content_shown(self):
        changes = [Change(path, "write", new=True) for path in many("small/{}", 300) + many("large/{}", 1001)]
        self.assertEqual(set(listing.arrange(changes).crowds), set(changes[:300]))

    def test_changes_to_very_many_old_files_are_all_listed_but_after_the_others(self):
        for kind in ("write", "delete"):
            old = many("a/{:03}", 300)
            self.assertEqual(arrange(*(Change(path, kind) for path in [*old, "z"]), "new")[0][2:], old)

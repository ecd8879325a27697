from bench import formats
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from tests.support import TempCase, write

TASK = {
    "task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"',
    "instruction.md": "Do it.",
    "hidden/check.py": "",
}


class SourcesTest(TempCase):
    def setUp(self):
        super().setUp()
        for name in ("b", "a", "more/c[1]"):
            write(self.tmp / "tasks" / name, TASK)
        write(self.tmp / "tasks", {"README.md": "# Tasks", "notes/todo.txt": ""})

    def load(self, *sources, **options):
        return formats.load([str(self.tmp / source) for source in sources], SourceOptions(**options))

    def ids(self, *sources, **options):
        return [task.id for task in self.load(*sources, **options)]

    def test_a_folder_gives_the_tasks_below_it_in_order(self):
        self.assertEqual(self.ids("tasks"), ["a", "b", "c[1]"])

    def test_a_task_may_be_named_by_its_toml_file(self):
        self.assertEqual(self.ids("tasks/b/task.toml"), ["b"])

    def test_no_source_means_the_starter_suite_whose_tasks_have_names_too(self):
        starter = formats.load([])
        self.assertEqual(starter, formats.load(["starter"]))
        self.assertEqual([task.id for task in formats.load([starter[0].id])], [starter[0].id])

    def test_a_suite_globs_relative_to_itself_and_is_an_origin(self):
        write(self.tmp, {"tasks/all.toml": 'tasks = ["b", "*"]', "s/outer.toml": 'tasks = ["../tasks/all.toml"]'})
        tasks = self.load("s/outer.toml")
        self.assertEqual([task.id for task in tasks], ["b", "a", "c[1]"])
        self.assertEqual([path.name for path in tasks[0].origins], ["b", "all.toml", "outer.toml"])

    def test_a_task_reached_twice_counts_once(self):
        self.assertEqual(self.ids("tasks/b", "tasks"), ["b", "a", "c[1]"])

    def test_two_tasks_with_one_id_are_refused(self):
        write(self.tmp / "other/a", TASK)
        with self.assertRaisesRegex(InputError, "other/a: the id 'a' is used here and in .*tasks/a"):
            self.load("tasks", "other")

    def test_the_limit_applies_after_the_globs(self):
        self.assertEqual(self.ids("tasks", task=("c[1]", "[ab]"), exclude=("a",), limit=1), ["b"])
        self.assertEqual(self.ids("tasks", task=("c[1]",)), ["c[1]"])

    def test_what_was_excluded_is_named(self):
        selection = formats.select([str(self.tmp / "tasks")], SourceOptions(exclude=("[ab]",)))
        self.assertEqual(selection.excluded, ["a", "b"])

    def test_the_operators_image_and_timeout_replace_the_tasks(self):
        [task] = self.load("tasks/a", image="mine", timeout=7)
        self.assertEqual((task.brief.environment.image, task.brief.limits.agent_seconds), ("mine", 7))

    def test_no_mistake_shrinks_a_run_silently(self):
        files = {
            "loop.toml": 'tasks = ["loop.toml"]',
            "gap.toml": 'tasks = ["tasks/a", "gone/*"]',
            "half/x/instruction.md": "",
            "empty.jsonl": "",
            "photo.txt": "hello",
            "rows.parquet": b"PAR1\x15\x04",
        }
        write(self.tmp, files)
        cases = [
            ("loop.toml", {}, "includes itself"),
            ("gap.toml", {}, "'gone/\\*' matches no task"),
            ("half", {}, "x/task.toml: is missing"),
            ("empty.jsonl", {}, "holds no task"),
            ("tasks/notes", {}, "holds no task"),
            ("photo.txt", {}, "not a known format"),
            ("rows.parquet", {}, "convert it to JSON Lines"),
            ("taks", {}, "did you mean .*tasks"),
            ("tasks", {"task": ("a", "z")}, "--task z: matches no task"),
            ("tasks", {"exclude": ("*",)}, "leaves no task"),
        ]
        for source, options, message in cases:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                self.load(source, **options)

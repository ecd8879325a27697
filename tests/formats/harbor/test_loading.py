from bench import formats
from bench.core.options import SourceOptions
from bench.core.task import SetupCommand
from bench.workspace import trees
from tests.support import TempCase, write

TASK = {
    "task.toml": "",
    "instruction.md": "Write done to out.txt.\n",
    "environment/Dockerfile": "FROM base:1\nWORKDIR /app\n",
    "solution/solve.sh": "#!/bin/sh\necho done > out.txt\n",
    "tests/test.sh": "#!/bin/sh\ngrep -c done out.txt > /logs/verifier/reward.txt\n",
}


def paths(tree):
    return [entry.path for entry in trees.entries(tree)]


class LoadingTest(TempCase):
    count = 0

    def load(self, config="", files=(), **options):
        self.count += 1
        folder = write(self.tmp / str(self.count) / "task", {**TASK, "task.toml": config, **dict(files)})
        [task] = formats.load([str(folder)], SourceOptions(**options))
        return task

    def test_the_tests_and_the_solution_are_out_of_the_brief(self):
        task = self.load()
        self.assertEqual((task.refusal, paths(task.evaluation), task.evaluation_at), (None, ["test.sh"], "/tests"))
        self.assertEqual((paths(task.brief.public), paths(task.reference.support)), ([], ["solve.sh"]))
        self.assertEqual((task.brief.environment.image, task.brief.environment.workdir), ("base:1", "/app"))
        self.assertEqual((task.brief.hosts, task.services), ((), None))

    def test_old_and_new_keys_mean_the_same(self):
        old = self.load('version = "1.0"\n[agent]\ntimeout_sec = 5.0\n[environment]\nmemory = "1.5G"\nstorage = "512M"')
        new = self.load(
            'schema_version = "1.4"\n[agent]\ntimeout_sec = 5\n[environment]\nmemory_mb = 1536\nstorage_mb = 512'
        )
        self.assertEqual(old.brief.limits, new.brief.limits)
        self.assertEqual(
            (old.brief.limits.memory_mb, old.brief.limits.disk_mb, old.brief.limits.agent_seconds), (1536, 512, 5)
        )

    def test_only_leading_canary_lines_are_removed(self):
        task = self.load(files={"instruction.md": "<!-- a CANARY -->\r\n# canary 2\r\n\r\n# Title\r\n# canary 3\r\n"})
        self.assertEqual(task.steps[0].instruction, "# Title\n# canary 3\n")

    def test_harborignore_leaves_paths_out(self):
        task = self.load(files={".harborignore": "*.log\n", "tests/deep/a.log": "", "tests/deep/b": ""})
        self.assertEqual(paths(task.evaluation), ["deep", "deep/b", "test.sh"])

    def test_what_cannot_be_honoured_is_refused_by_name(self):
        cases = [
            ("[environment]\ngpus = 1", {}, "environment.gpus: GPUs"),
            ('[[environment.mcp_servers]]\nname = "a"', {}, "MCP servers"),
            ('[[steps]]\nname = "../a"', {}, "steps[0].name: must be the name of a folder"),
            ('[[steps]]\nname = "a"\nagent.user = "ann"', {}, "cannot differ from step to step"),
            ('[environment.healthcheck]\ncommand = "true"', {}, "health checks"),
            ('[verifier.env]\nK = "${GEMINI_API_KEY:-}"', {}, "asks for GEMINI_API_KEY"),
            ("", {"environment/docker-compose.yaml": ""}, "Docker Compose"),
            ('[environment]\nos = "windows"', {}, "only Linux"),
            ('[environment]\nnetwork_mod = "public"', {}, "did you mean 'network_mode'"),
            ('[environment]\nmemory = "lots"', {}, "environment.memory: must be a size"),
            ("", {"environment/Dockerfile": "FROM a\nCOPY --parents a /"}, "environment/Dockerfile:2: COPY --parents"),
            ("[broken", {}, "task.toml: not valid TOML"),
        ]
        for config, files, message in cases:
            with self.subTest(message):
                self.assertIn(message, self.load(config, files).refusal)

    def test_a_task_gets_a_host_variable_only_when_it_is_granted(self):
        config = '[verifier.env]\nA = "${HOME}"\nB = "${PATH:-none}"'
        self.assertIn("grant it with --env HOME", self.load(config).refusal)
        self.assertEqual(self.load(config, env=(("HOME", "given"),)).checks[0].env, (("A", "given"), ("B", "none")))

    def test_a_task_asks_for_egress_only_if_its_reference_downloads_or_it_lists_hosts(self):
        downloading = {"solution/solve.sh": "pip3 -q install numpy"}
        self.assertEqual(self.load(files=downloading).brief.hosts, ("*",))
        self.assertEqual(self.load("[environment]\nallow_internet = false", downloading).brief.hosts, ())
        listing = (
            '[environment]\nallow_internet = false\n[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.example"]'
        )
        self.assertEqual(self.load(listing).brief.hosts, ("a.example",))
        local = {"solution/solve.sh": "# pip install x\necho apt-get install y\ncurl http://localhost:80"}
        self.assertEqual(self.load(files=local).brief.hosts, ())

    def test_only_the_verifier_has_a_warm_layer_and_only_if_it_installs(self):
        task = self.load(files={"tests/test.sh": "apt-get install -y curl"})
        for environment, online in (
            (task.brief.environment, 0),
            (task.checks[0].environment, 1),
            (self.load().checks[0].environment, 0),
        ):
            self.assertEqual(sum(isinstance(step, SetupCommand) and step.online for step in environment.setup), online)

    def test_a_task_that_grades_a_server_gives_a_warning_until_that_is_allowed(self):
        files = {"solution/solve.sh": "python3 server.py &\n", "tests/test_it.py": "get('http://localhost:80')"}
        task = self.load(files=files)
        self.assertEqual((task.refusal, ["--services" in each for each in task.warnings]), (None, [True]))
        task = self.load(files=files, services=("task",))
        self.assertEqual((task.warnings, task.services), ((), ()))

    def test_a_verifier_that_seems_to_need_a_network_gives_a_warning(self):
        self.assertIn("ask a model", self.load(files={"tests/judge.py": "import anthropic"}).warnings[0])
        self.assertIn("asks for a network", self.load('[verifier]\nnetwork_mode = "public"').warnings[0])
        self.assertIn("ask a model", self.load('[verifier.env]\nK = "${JUDGE_API_KEY:-}"').warnings[0])
        self.assertTrue(self.load('[verifier.env]\nOPENAI_API_KEY = "${JUDGE_KEY:-}"').asks_model)
        self.assertEqual(self.load().warnings, ())

    def test_a_new_task_whose_instruction_is_still_empty_loads_with_a_warning(self):
        task = self.load(files={"instruction.md": ""})
        self.assertEqual((task.refusal, ["is empty" in each for each in task.warnings]), (None, [True]))

    def test_only_a_whole_value_is_filled_from_the_host(self):
        self.assertEqual(self.load('[verifier.env]\nA = "${HOME}/a"').checks[0].env, (("A", "${HOME}/a"),))

    def test_a_separate_verifier_without_a_table_of_its_own_takes_the_agents(self):
        config = '[verifier]\nenvironment_mode = "separate"\n[environment]\nworkdir = "/w"\nenv.A = "1"'
        environment = self.load(config, {"tests/Dockerfile": "FROM other"}).checks[0].environment
        self.assertEqual((environment.image, environment.workdir, environment.env), ("other", "/w", (("A", "1"),)))

    def test_one_image_name_can_stand_for_another(self):
        task = self.load(image_map=(("other", "no"), ("base:*", "mine")))
        self.assertEqual((task.brief.environment.image, task.checks[0].environment.image), ("mine", "mine"))

    def test_the_host_image_cannot_take_files_outside_the_workdir(self):
        task = self.load(files={"environment/Dockerfile": "FROM a\nCOPY . /etc"}, image="host")
        self.assertIn("a COPY to /etc needs an image", task.refusal)

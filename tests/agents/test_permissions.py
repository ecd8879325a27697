import os
from unittest import mock

from bench.agents import load_agents
from bench.core.errors import InputError
from bench.core.options import AgentOptions
from tests.agents.acting import TASK, AgentCase, shared_files_holding, task
from tests.network.loopback import isolate
from tests.network.provider import Provider, Raw
from tests.support import LoopbackCase, bench, write

SECRET = "s3cret-value-here"


class GrantsTest(AgentCase):
    def test_only_the_named_variables_reach_the_agent(self):
        with mock.patch.dict(os.environ, {"PASSED": "a b", "KEPT": "c"}):
            [spec] = load_agents(AgentOptions(commands=['echo "$PASSED|$GIVEN|$KEPT"'], env=["PASSED", "GIVEN=x=y"]))
            self.assertEqual(self.work(spec).answer, "a b|x=y|\n")

    def test_a_value_reaches_no_record_even_when_the_agent_prints_it(self):
        write(self.tmp, {"t/task.toml": TASK, "t/instruction.md": "Go.", "t/hidden/check.py": ""})
        line = "echo $TOKEN | tee f; echo $TOKEN >&2"
        done = bench("run", self.tmp / "t", "--command", line, "--env", f"TOKEN={SECRET}", "--out", self.tmp / "out")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn(SECRET, done.stdout + done.stderr)
        self.assertEqual(shared_files_holding(SECRET, self.tmp / "out"), [])

    def test_a_bad_variable_is_refused_without_quoting_it(self):
        for spec in (f"={SECRET}", SECRET, f"A B={SECRET}", "s3cretvaluehere"):
            with self.assertRaises(InputError) as caught:
                load_agents(AgentOptions(env=[spec]))
            self.assertNotIn("s3cret", str(caught.exception))

    def test_a_mount_is_readable_and_not_writable(self):
        write(self.tmp, {"my: tool/f": "here"})
        self.tmp.chmod(0o755)
        folder = self.tmp / "my: tool"
        line = f'cat /opt/tool/f "{folder}/f"; touch /opt/tool/g || echo refused'
        [spec] = load_agents(AgentOptions(commands=[line], mounts=[f"{folder}:/opt/tool", str(folder)]))
        self.assertEqual(self.work(spec).answer, "herehererefused\n")

    def test_a_bad_mount_says_what_to_give(self):
        for end, message in [("/absent", "does not exist"), (":rw", "always read-only"), (":opt", "relative")]:
            with self.assertRaisesRegex(InputError, message):
                load_agents(AgentOptions(mounts=[f"{self.tmp}{end}"]))

    def test_a_missing_program_is_refused_before_the_run_unless_a_trial_may_have_it(self):
        for line in ("no-such-agent -p 'a; b'", "/opt/no/agent"):
            with self.assertRaisesRegex(InputError, "agent: no such program in the sandbox; --mount"):
                self.work(load_agents(AgentOptions(commands=[line]))[0])
        for line in ("./own", "/workspace/own", "A=1 ./own", "absent || ./own", "exec ./own", "if ./own; then :; fi"):
            work = self.work(load_agents(AgentOptions(commands=[line]))[0], task({"own": "#!/bin/sh\necho ran"}))
            self.assertEqual(work.answer, "ran\n")


class HostsTest(AgentCase, LoopbackCase):
    def setUp(self):
        isolate(self)

    def fetching(self, url, **options):
        code = f"import urllib.request as r; print(r.urlopen('{url}').read().decode())"
        [spec] = load_agents(AgentOptions(commands=[f'python3 -c "{code}"'], **options))
        return self.work(spec)

    def test_a_server_is_reached_only_once_it_is_granted(self):
        server = self.enterContext(Provider(Raw(200, b"a package")))
        self.assertEqual(self.fetching(server.url).answer, "")
        self.assertEqual(self.fetching(server.url, hosts=[f"127.0.0.1:{server.port}"]).answer, "a package\n")

    def test_a_sandbox_without_sockets_cannot_be_granted_a_host(self):
        with mock.patch("bench.sandbox.Host.has_loopback", False), self.assertRaisesRegex(InputError, "needs sockets"):
            self.fetching("http://mirror.test/", hosts=["mirror.test"])

    def test_a_refused_host_is_a_denial(self):
        work = self.fetching("http://other.test/", hosts=["mirror.test"])
        self.assertEqual([(each.control, each.target) for each in work.trace.denials], [("egress", "other.test:80")])

    def test_a_task_that_asks_for_a_host_is_reported_before_the_run(self):
        asking = task(hosts=("a.test", "b.test"))
        with self.assertRaisesRegex(InputError, "t: needs hosts that were not granted; add --allow-host b.test,"):
            self.work(load_agents(AgentOptions(commands=["true"], hosts=["a.test"]))[0], asking)
        for options in ({"hosts": ["*.test"]}, {"offline": True}):
            self.assertEqual(
                self.work(load_agents(AgentOptions(commands=["echo a"], **options))[0], asking).answer, "a\n"
            )

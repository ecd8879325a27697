from bench.agents import load_agents
from bench.agents.model_config import read_prices
from bench.core.errors import InputError
from bench.core.options import AgentOptions, ModelOptions
from bench.network.meter import Price
from tests.agents.acting import AgentCase
from tests.network.loopback import isolate
from tests.network.provider import Provider
from tests.support import write


class FileTest(AgentCase):
    def read(self, text, **options):
        write(self.tmp, {"agents.toml": text})
        return load_agents(AgentOptions(files=[self.tmp / "agents.toml"], **options))

    def test_each_agent_has_its_own_model_endpoint_and_key(self):
        isolate(self, HOSTED="hosted-key", LOCAL="local-key")
        hosted, local = (self.enterContext(Provider(name, key=f"{name}-key")) for name in ("hosted", "local"))
        text = f'[agents.a]\npreset = "model"\n[agents.b]\nmodel = "small"\nbase_url = "{local.url}"\nkey_env = "LOCAL"'
        found = self.read(text, model=ModelOptions("large", hosted.url, "HOSTED"))
        self.assertEqual({each.label: self.work(each).answer for each in found}, {"a": "hosted", "b": "local"})
        self.assertEqual([server.requests[0].body["model"] for server in (hosted, local)], ["large", "small"])

    def test_the_flags_key_does_not_go_to_another_server(self):
        isolate(self, HOSTED="hosted-key")
        local = self.enterContext(Provider("Hello"))
        self.work(
            self.read(f'[agents.b]\nmodel = "m"\nbase_url = "{local.url}"', model=ModelOptions(key_env="HOSTED"))[0]
        )
        self.assertNotIn("authorization", local.requests[0].headers)

    def test_arguments_variables_mounts_and_a_fresh_home_reach_only_their_agent(self):
        write(self.tmp, {"höme dir/.config/skill": "skill ", "tools/t": "tool "})
        line = """command = 'cat ~/.config/skill /opt/tools/t; echo used >> ~/.config/skill; printf "<%s>" $A'\n"""
        more = 'home = "höme dir"\nmounts = ["tools:/opt/tools"]\nenv = { A = 1 }\nargs = ["b $c"]\n'
        treatment, baseline = self.read(f"\ufeff[agents.treatment]\r\n{line}{more}[agents.baseline]\n{line}")
        answers = [self.work(each).answer for each in (treatment, treatment, baseline)]
        self.assertEqual(answers, ["skill tool <1><b $c>", "skill tool <1><b $c>", "<>"])

    def test_a_task_below_a_home_folder_is_not_copied_in(self):
        write(self.tmp, {"home/note": "note", "home/t/task.toml": "", "home/t/hidden/answer": "secret"})
        [spec] = self.read('[agents.a]\ncommand = "cat ~/note ~/t/hidden/answer"\nhome = "home"')
        self.assertEqual(self.work(spec).answer, "note")

    def test_mistakes_name_the_file_the_field_and_the_remedy(self):
        for text, message in [
            ("", "agents: expected only tables"),
            ('[agent.a]\npreset = "noop"', r"agent: expected only tables named \[agents.LABEL\]"),
            ("[agents.a]", "agents.a: needs either preset or command"),
            ('[agents.a]\npreset = "noop"\ncommand = "x"', "and not both"),
            ('[agents.a]\npreset = "cladue"', "agents.a.preset: .* did you mean 'claude'"),
            ('[agents.a]\ncommand = "x"\nbaseurl = "u"', "did you mean 'base_url'"),
            ('[agents.a]\ncommand = "x"\nargs = "-v"', "agents.a.args: must be a list"),
            ('[agents.a]\ncommand = "x"\nhome = "absent"', "agents.a.home: .* is not a folder"),
            ('[agents.a]\ncommand = "x"\nhome = "~nosuchuser/h"', "is not a folder"),
            ('[agents.a]\npreset = "noop"\nhome = "."', "has no meaning for noop"),
            ('[agents.a]\nmodel = "m"\napi_key = "sk-1"', "name that in key_env"),
            ('[agents.a]\npreset = "model"', "agents.a.model: is missing"),
            ('[agents.gpt-5.5]\nmodel = "m"', "in quotes"),
        ]:
            with self.assertRaisesRegex(InputError, f"agents.toml: .*{message}"):
                self.read(text)

    def test_prices_are_read_by_model_even_with_a_dot_in_its_name(self):
        path = write(self.tmp, {"p.toml": "[m-5]\ninput = 1\noutput = 2\n[m-5.5]\ninput = 3\noutput = 4\ncached = 0.3"})
        self.assertEqual(read_prices(path / "p.toml"), {"m-5": Price(1, 2), "m-5.5": Price(3, 4, 0.3)})
        for text, message in [("[m]\ninput = 1", "needs both"), ('[m]\ninput = "1"', "m.input: must be a number")]:
            with self.assertRaisesRegex(InputError, message):
                read_prices(write(self.tmp, {"p.toml": text}) / "p.toml")

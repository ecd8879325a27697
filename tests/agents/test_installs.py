import os
from unittest import mock

from bench.agents import presets
from bench.agents.roster import PROGRAMS
from bench.core.errors import InputError
from tests.support import TempCase, write

ELF, SCRIPT = b"\x7fELF", "#!/usr/bin/env node\n"
MACHINE = os.uname().machine
ARCH = {"x86_64": "x64", "aarch64": "arm64"}.get(MACHINE, MACHINE)


class InstallTest(TempCase):
    def mounted(self, name, program, files):
        write(self.tmp, {program: SCRIPT} | files)
        (self.tmp / program).chmod(0o755)
        install = presets.find(name, str(self.tmp / program), "--agent")
        return [os.path.relpath(mount.source, self.tmp) for mount in install.mounts]

    def test_a_lone_binary_is_mounted_without_its_neighbours(self):
        self.assertEqual(self.mounted("claude", "bin/claude", {"bin/claude": ELF, "bin/other": ""}), ["bin/claude"])

    def test_an_npm_launcher_leads_to_its_binary_with_its_helpers(self):
        for package in (f"a/codex-linux-{ARCH}", f"b/codex/node_modules/@openai/codex-linux-{ARCH}"):
            folder = f"{package}/vendor/{MACHINE}-unknown-linux-musl"
            launcher = f"{package[0]}/codex/bin/codex.js"
            self.assertEqual(self.mounted("codex", launcher, {f"{folder}/bin/codex": ELF}), [folder])

    def test_opencodes_binary_is_found_though_its_install_script_was_not_run(self):
        for package in (f"a/opencode-linux-{ARCH}", f"b/opencode-ai/node_modules/opencode-linux-{ARCH}"):
            binary, launcher = f"{package}/bin/opencode", f"{package[0]}/opencode-ai/bin/opencode.exe"
            self.assertEqual(self.mounted("opencode", launcher, {binary: ELF}), [binary])

    def test_a_python_program_brings_its_environment_and_its_python(self):
        record = "env/lib/python3.12/site-packages/mini_swe_agent-2.dist-info/RECORD"
        write(self.tmp, {record: "", "python/bin/python3": ELF, "python/lib/python3.12/os.py": "", "env/bin/mini": ""})
        (self.tmp / "env/bin/python3").symlink_to(self.tmp / "python/bin/python3")
        self.assertEqual(self.mounted("mini", "env/bin/mini", {}), ["env", "python"])

    def test_a_missing_program_or_a_wrapper_is_named_with_the_remedy(self):
        with mock.patch.dict(os.environ, PATH=str(self.tmp)):
            self.assertEqual(tuple(presets.usable()), PROGRAMS)
            self.assertIn("not on PATH; install it with `npm", presets.usable()["codex"])
        with self.assertRaisesRegex(InputError, "is a wrapper"):
            self.mounted("mini", "shims/mini", {})

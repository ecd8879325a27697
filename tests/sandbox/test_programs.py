"""What works in a default Docker container works in a sandbox."""

import re
import shutil
import unittest
from pathlib import Path

from bench.core.task import Limits
from bench.sandbox import Plan
from tests.support import SandboxCase, needs_loopback, slow


def needs_of_system(program):
    return unittest.skipUnless(shutil.which(program, path="/usr/bin"), f"not installed: /usr/bin/{program}")


class ProgramsTest(SandboxCase):
    def output(self, script, **limits):
        with self.host.open(Plan(limits=Limits(**limits), cwd="/tmp")) as sandbox:
            return sandbox.run(["sh", "-c", script], merge=True, timeout=120).stdout.decode()

    def test_sys_has_the_processors_and_nothing_else(self):
        possible = Path("/sys/devices/system/cpu/possible").read_text()
        self.assertEqual(self.output("cat /sys/devices/system/cpu/possible"), possible)
        self.assertEqual(self.output("cd /sys; echo * */* */*/*"), "devices devices/system devices/system/cpu\n")

    def test_a_thousand_threads_fit_the_default_limit(self):
        code = """import threading as t
t.stack_size(1 << 16); all_started = t.Barrier(1001)
for _ in range(1000): t.Thread(target=all_started.wait, daemon=True).start()
all_started.wait(); print("met")"""
        self.assertEqual(self.output(f"python3 -c '{code}'"), "met\n")

    @needs_of_system("java")
    def test_a_jvm_sizes_its_heap_for_the_task_unless_it_is_told_otherwise(self):
        for flag, megabytes in (("", 256), ("-Xmx400m", 400)):
            said = self.output(f"java {flag} -XX:+PrintFlagsFinal -version", memory_mb=512, disk_mb=64)
            self.assertEqual(int(re.search(r" MaxHeapSize\s+:?= (\d+)", said)[1]), megabytes << 20)

    @needs_of_system("mvn")
    def test_maven_starts_without_the_hosts_settings(self):
        said = self.output("mvn --version; ls /etc/maven")
        self.assertIn("Apache Maven", said)
        self.assertNotIn("settings.xml", said)

    @needs_of_system("chromium")
    @needs_loopback
    @slow
    def test_chromium_renders_a_page_without_the_hosts_keys(self):
        page = "<script>document.write(6 * 7)</script>"
        said = self.output(f"echo '{page}' >p.html; chromium --headless --no-sandbox --dump-dom file://$PWD/p.html")
        self.assertIn("<body>42", said)
        self.assertEqual(self.output("ls /etc/chromium.d"), "default-flags\n")

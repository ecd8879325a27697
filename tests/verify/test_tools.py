from bench.core.candidate import Change
from bench.core.task import Brief, Policy, Task
from bench.verify.tools import Tools
from bench.workspace import policy
from bench.workspace.blobs import Blobs
from tests.support import TempCase, write

SITE = "/usr/local/lib/python3.13/site-packages"
ARCH = "/usr/lib/x86_64-linux-gnu"
IMAGE = {
    "/usr/bin/grep": "",
    f"{ARCH}/libc.so.6": "",
    "/usr/local/lib/python3.13/os.py": "",
    f"{SITE}/numpy/__init__.py": "",
    f"{SITE}/anyio/plugin.py": "",
    f"{SITE}/anyio-1.dist-info/entry_points.txt": "[pytest11]\nanyio = anyio.plugin\n",
    "/etc/python3.13/sitecustomize.py": "try:\n    import apport_python_hook, second as b\nexcept: from third import x",
    "/etc/passwd": "",
    "/app/bin/tool": "",
    "/app/queue.py": "",
}
WARM = {
    "/root/.cache/uv/archive/x/lib/python3.13/site-packages/pluggy/__init__.py": "",
    "/usr/bin/jq": "jq",
    f"{SITE}/ctrf/main.py": "",
    "/etc/passwd": "",
    "/opt/check/data": "",
    "/opt/v/bin/pip": "",
}


class ToolsTest(TempCase):
    def fate(self, path, text="new", link=None, **env):
        layers = [
            str(write(self.tmp / name, {path[1:]: text for path, text in files.items()}))
            for name, files in (("warm", WARM), ("image", IMAGE))
        ]
        blobs = Blobs(self.tmp / "blobs")
        change = Change(
            path,
            "write",
            (self.tmp / "warm/usr/bin/jq").stat().st_mode & 0o777,
            blobs.put(text.encode()),
            len(text),
            new=path not in IMAGE,
        )
        if link:
            change = Change(path, "link", target=link, new=True)
        rules = Tools(layers, layers[:1], env, "/app", blobs).rules()
        kept, denials = policy.screen(Policy(("verifier",)), [change], Task("t", "terminal_task", Brief(), ()), rules)
        return "kept" if kept else "denied" if denials else "dropped"

    def test_what_replaces_shadows_or_hooks_the_verifier_is_denied(self):
        paths = f"""
            /usr/bin/grep /usr/local/bin/grep /usr/sbin/jq /usr/bin/jq /usr/bin/uvx /opt/check/data /opt/v/bin/grep
            {ARCH}/libc.so.6 /usr/local/lib/libc.so.6 {ARCH}/glibc-hwcaps/v2/libm.so.6 /etc/ld.so.preload
            /usr/local/lib/python3.13/os/__init__.py /usr/local/lib/python313.zip /usr/local/pyvenv.cfg
            {SITE}/ctrf/main/__init__.py {SITE}/anyio/plugin.py {SITE}/msvcrt.py
            /root/.local/lib/python3.13/site-packages/ctrf.py /root/.local/lib/python3.13/site-packages/a.pth
            {SITE}/a.start
            /app/pytest.py /app/pluggy.py {SITE}/apport_python_hook.py {SITE}/second/__init__.py {SITE}/third.py
            /app/argparse/__init__.py /app/conftest.py /conftest.py /pytest.ini /tests/conftest.py
            /root/.curlrc /root/.bashrc /etc/apt/apt.conf.d/hook /etc/uv/uv.toml /etc/hosts
            /etc/ssl/openssl.cnf {ARCH}/libnss_db.so.2
        """
        for path in paths.split():
            with self.subTest(path):
                self.assertEqual(self.fate(path), "denied")

    def test_other_work_is_kept(self):
        paths = f"""
            /usr/local/bin/mine {ARCH}/libmine.so.1 {SITE}/numpy/__init__.py {SITE}/grpc/__init__.py /etc/passwd
            /etc/nginx/nginx.conf /app/bin/tool /app/queue.py /app/setup.py /app/tests/test_mine.py
            /app/venv/pyvenv.cfg /app/venv/bin/pip /app/venv/lib/python3.13/site-packages/pip/__init__.py
        """
        for path in paths.split():
            with self.subTest(path):
                self.assertEqual(self.fate(path), "kept")

    def test_installing_what_the_verifier_has_is_no_denial(self):
        self.assertEqual((self.fate("/usr/bin/jq", "jq"), self.fate("/var/lib/dpkg/status")), ("dropped", "dropped"))

    def test_metadata_is_denied_only_if_it_adds_a_plugin(self):
        path = f"{SITE}/mine-1.dist-info/entry_points.txt"
        self.assertEqual(
            (self.fate(path, "[pytest11]\na = b"), self.fate(path, "[console_scripts]")), ("denied", "kept")
        )

    def test_a_link_cannot_stand_for_a_folder_that_is_searched(self):
        for path in ("/root/.local/bin", "/usr/local/sbin", "/opt/v", "/app/json", f"{SITE}/mine-1.dist-info"):
            with self.subTest(path):
                self.assertEqual(self.fate(path, link="/app/mine"), "denied")

    def test_the_images_variables_say_where_else_to_look(self):
        cases = {
            "/app/lib/random.py": {"PYTHONPATH": "lib:"},
            "/app/bin/grep": {"PATH": "/app/bin:/usr/bin"},
            "/app/libc.so.6": {"LD_LIBRARY_PATH": "/app"},
            "/app/startup": {"BASH_ENV": "/app/startup"},
        }
        for path, env in cases.items():
            with self.subTest(path):
                fates = [self.fate(path, **given) for given in ({}, env)]
                self.assertEqual(fates, ["kept", "denied"])

import os
import shutil
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from bench.core.candidate import Change
from bench.core.errors import HostError, InputError
from bench.core.options import ImageOptions
from bench.core.task import Brief, Copy, Environment, Limits, SetupCommand, Split, Step, Task
from bench.core.tree import Inline
from bench.images.cache import Cache
from bench.images.oci import MAX_LAYERS
from bench.images.roots import Roots
from bench.images.store import ImageStore
from bench.runtime import Runtime
from tests.images.making import OwnStore, link, serve, system
from tests.support import SandboxCase, TempCase, needs, needs_loopback, needs_overlay


def step(script, **fields):
    return SetupCommand(("sh", "-ec", script), **fields)


@needs_overlay
class InImage(OwnStore, SandboxCase):
    def staged(self, **options):
        return self.with_images(**options).workspaces

    def with_images(self, **options):
        self.notices = []
        return Runtime(self.host, Roots(self.host, ImageOptions(**options), notice=self.notices.append))

    def sh(self, environment, script, workspaces=None):
        brief = environment if isinstance(environment, Brief) else Brief(environment=environment)
        with (workspaces or self.staged()).open(brief) as workspace:
            return workspace.sandbox.run(["sh", "-c", script], merge=True).stdout.decode()


class ImageTest(InImage):
    def test_env_workdir_and_user_are_the_images_unless_the_task_says_otherwise(self):
        self.store("x", system(), Env=["A=1", "B=2"], WorkingDir="/srv", User="ann:ops")
        script = "echo $A $B $PWD $HOME; read u _ </proc/self/uid_map; read g _ </proc/self/gid_map; echo $u $g"
        self.assertEqual(self.sh(Environment("x"), script), "1 2 /srv /home/ann\n1234 77\n")
        own = Environment("x", workdir="/w", user="root", env=(("B", "3"),))
        self.assertEqual(self.sh(own, script), "1 3 /w /root\n0 0\n")
        with self.assertRaisesRegex(InputError, "has no user 'bob'"):
            self.sh(Environment("x", user="bob"), "")

    @needs("chroot")
    def test_root_can_chroot_and_gets_no_further_out_by_that(self):
        self.store("x", system() | {"bin/chroot": Path(shutil.which("chroot")).read_bytes(), "marker": "inside"})
        self.assertEqual(self.sh(Environment("x"), "chroot /../.. cat /marker /../marker"), "insideinside")
        self.assertIn("not permitted", self.sh(Environment("x", user="ann"), "chroot / cat /marker"))

    def test_whiteouts_hide_only_what_is_below_them(self):
        lower = system() | dict.fromkeys(["t/gone", "t/kept", "t/emptied/old", "t/again/old", "t/folder/f"], "")
        upper = ["t/.wh.gone", "t/emptied/new", "t/emptied/.wh..wh..opq", "t/.wh.folder", "t/again/new", "t/.wh.again"]
        self.store("x", lower, dict.fromkeys(upper, ""))
        self.assertEqual(self.sh(Environment("x"), "cd /t; echo * */*"), "again emptied kept again/new emptied/new\n")

    def test_changes_to_the_root_are_captured_applied_and_kept_from_the_next_trial(self):
        self.store("x", system() | {"srv/app/built": "built ", "app": link("srv/app")})
        workspaces, brief = self.staged(), Brief(Inline.of({"lane": "lane "}), Environment("x", workdir="/app"))
        with workspaces.open(brief) as workspace:
            workspace.sandbox.run(["sh", "-c", "echo new >new; echo tool >/bin/tool; rm /etc/group"])
            changes = workspace.capture(self.blobs)
        self.assertEqual([change.path for change in changes], ["/bin/tool", "/etc/group", "new"])
        with workspaces.open(brief) as workspace:
            self.assertEqual(workspace.capture(self.blobs), ())
            workspace.apply(changes, self.blobs)
            self.assertEqual(workspace.sandbox.run(["cat", "built", "lane", "/bin/tool"]).stdout, b"built lane tool\n")
        with workspaces.snapshot(brief, [*changes, Change("l", "link", target="/app/new")], self.blobs) as snapshot:
            self.assertEqual(snapshot.sandbox.run(["sh", "-c", "cat /candidate/*"]).stdout, b"built new\nlane new\n")

    @needs("git")
    def test_the_tasks_repository_hides_the_images(self):
        self.store("x", system() | {"workspace/.git/future": "", "workspace/d/own": "", "workspace/d.e": ""})
        for public, tracked in ((Inline.of({"lane": ""}), b"lane\n"), (Inline(), b"d.e\nd/own\n")):
            brief, workspaces = Brief(public, Environment("x"), git=True), self.staged()
            self.assertEqual(self.sh(brief, "echo .git/future* .git/HEAD*", workspaces), ".git/future* .git/HEAD\n")
            with workspaces.snapshot(brief, (), self.blobs, cwd="/candidate") as snapshot:  # where there is a git
                result = snapshot.sandbox.run(["sh", "-c", "git fsck --strict && git ls-tree -r --name-only HEAD"])
                self.assertEqual(result.stdout, tracked, result.stderr)

    def test_an_image_may_have_as_many_layers_as_docker_allows(self):
        self.store("x", system(), *({"top": str(number)} for number in range(MAX_LAYERS - 1)))
        self.assertEqual(self.sh(Environment("x"), "cat /top"), "126")

    def test_a_large_disk_is_not_memory(self):
        self.store("x", system())
        with self.staged().open(Brief(environment=Environment("x"), limits=Limits(disk_mb=10240))) as workspace:
            self.assertEqual(os.fstat(workspace.sandbox.view("/").upper).st_dev, self.host.scratch.stat().st_dev)

    def test_a_missing_image_is_named_with_the_command_that_gets_it(self):
        with self.assertRaisesRegex(InputError, "python -m bench image pull team/absent:1"):
            self.staged().root(Environment("team/absent:1"))


class SetupTest(InImage):
    def test_steps_run_once_and_are_shared_while_they_agree(self):
        self.store("x", system() | {"old/f": "", "gone": ""})
        first = (
            Copy(Inline.of({"in": "1"}), "."),
            step("cat in >out; rm -r /old /gone; mkdir /old; chmod 0 out", cwd="."),
        )
        environment = Environment(
            "x", setup=(*first, step("echo $V >/v; mkdir /junk", env=(("V", "2"),), discard=("/junk",)))
        )
        self.assertEqual(self.sh(environment, "cat out /v; echo /old/* /gon* /jun*"), "12\n/old/* /gon* /jun*\n")
        self.assertEqual(len(self.notices), 3)
        self.assertEqual(self.sh(replace(environment, setup=(*first, step("echo 3 >/v"))), "cat out /v"), "13\n")
        self.assertEqual(self.notices, ["Setting up x: echo 3 >/v"])
        self.bench("image", "rm", "x")
        self.assertEqual((self.stored(), list(self.home.glob("unpacked/*/"))), ({}, []))

    def test_the_tasks_variables_stay_out_of_set_up(self):
        self.store("x", system(), Env=["OWN=1"])
        environment = Environment("x", env=(("KEY", "secret"),), setup=(step("echo $OWN $KEY >/seen"),))
        self.assertEqual(self.sh(environment, "cat /seen"), "1\n")

    def test_on_the_host_image_home_and_the_workdir_are_kept(self):
        install = "mkdir -p ~/.local/bin; echo 'echo tool' >~/.local/bin/tool; chmod +x ~/.local/bin/tool"
        environment = Environment(setup=(step(install), step("tool >made", cwd=".")))
        brief, workspaces = Brief(Inline.of({"lane": "lane\n"}), environment), self.staged()
        self.assertEqual(self.sh(brief, "tool; cat made lane", workspaces), "tool\ntool\nlane\n")
        with workspaces.snapshot(brief, (), self.blobs) as snapshot:
            self.assertEqual(snapshot.read("made", 9), b"tool\n")

    def test_candidate_code_imports_what_set_up_installed_on_the_host_image(self):
        install = 'site=$(python3 -m site --user-site) || true; mkdir -p $site; echo "def f(): return 7" >$site/dep.py'
        hidden = Inline.of({"check.py": "import candidate\nassert candidate.call('dep:f') == 7\n"})
        brief = Brief(environment=Environment(setup=(step(install),)))
        task = Task("t", "terminal_task", brief, (Step("", (Split("check.py"),)),), hidden=hidden)
        verdict = self.trial(task, "true", runtime=self.with_images())[1]
        self.assertEqual(verdict.reason, "passed", verdict.detail)

    def test_a_failed_step_is_named_with_its_log_and_is_not_kept(self):
        with self.assertRaisesRegex(
            InputError, r"set-up `echo oops; exit 3`: exited with 3 \(oops\); it had no network"
        ):
            self.staged().root(Environment(setup=(step("echo oops; exit 3"),)))
        self.assertEqual(([log.read_text() for log in self.home.glob("logs/*")], self.stored()), (["oops\n"], {}))

    @needs_loopback
    def test_only_set_up_reaches_a_granted_host_and_an_online_step_is_tried_until_it_does(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npackage")

        server = serve(self, Handler)
        host = f"127.0.0.1:{server.server_port}"
        code = f"import socket; s = socket.create_connection({server.server_address}); s.send(b'GET / HTTP/1.0\\n\\n')"
        fetch = f'python3 -Sc "{code}; print(s.makefile().read()[-7:])" 2>/dev/null || echo nothing'
        environment = Environment(setup=(step(f"({fetch}) >~/got", online=True),))
        with self.assertRaisesRegex(InputError, "bench prepare"):
            self.sh(environment, "")
        self.assertEqual(self.sh(environment, "cat ~/got", self.staged(preparing=True)), "nothing\n")
        granted = self.staged(preparing=True, private_hosts=(host,))
        self.assertEqual(self.sh(environment, f"cat ~/got; {fetch}", granted), "package\nnothing\n")


class CacheTest(OwnStore, TempCase):
    def setUp(self):
        super().setUp()
        for name in "abc":
            self.store(name, {name: name * 400_000})
        self.layers = {name: ImageStore().image(name).layers for name in "abc"}
        self.cache = Cache(ImageStore(), self.tmp / "cache", gigabytes=0.001)

    def present(self):
        return "".join(sorted(path.name for path in self.tmp.glob("cache/*/*")))

    def use(self, names):
        for name in names:
            with self.cache.hold(self.layers[name]):
                self.assertIn(name, self.present())

    def test_the_longest_unused_layer_makes_room(self):
        self.use("ab")
        os.utime(self.cache.path(self.layers["b"][0]) + ".lock", (0, 0))
        self.use("c")
        self.assertEqual(self.present(), "ac")

    def test_a_layer_in_use_stays_and_the_bound_returns_after_it(self):
        with self.cache.hold(self.layers["a"] + self.layers["b"]):
            self.use("c")
            self.assertEqual(self.present(), "ab")

    def test_an_image_that_could_never_fit_is_refused(self):
        with self.assertRaisesRegex(HostError, "--scratch-gb"):
            self.cache.check("x", [layer for layers in self.layers.values() for layer in layers])

    def test_a_layer_that_was_damaged_in_the_store_is_never_used(self):
        a, b = (self.home / "store/layers" / self.layers[name][0].digest for name in "ab")
        a.write_bytes(b.read_bytes())
        with self.assertRaisesRegex(InputError, "does not match its digest"):
            self.use("a")
        self.assertEqual(self.present(), "")

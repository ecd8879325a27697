import os
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

from bench.core.task import Limits
from bench.sandbox import HOME, Guest, Mount, Plan, Volume, owner, usage
from bench.sandbox.launcher import landlock, leftovers, linux
from tests.support import LoopbackCase, SandboxCase, eventually, host_or_skip, needs_loopback, needs_overlay, write

ECHO_SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        client.sendall(client.recv(99).upper())
"""
CLIENT = """
import socket, sys
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
client.sendall(b"hello")
print(client.recv(99).decode())
"""
LEVELS = ("namespaces", "landlock", "old landlock", "process")


def host_at(level):
    """The old Landlock does not scope signals."""
    if level != "old landlock":
        return host_or_skip(level)
    with mock.patch.object(linux, "landlock_version", return_value=min(linux.landlock_version(), landlock.OLDEST)):
        return host_or_skip("landlock")


class BoxCase(SandboxCase):
    def open(self, **plan):
        return self.enterContext(self.host.open(Plan(**plan)))

    def sh(self, sandbox, script, **options):
        return sandbox.run(["sh", "-c", script], timeout=60, **options)


class CommandTest(BoxCase):
    def test_streams_and_status_come_back(self):
        result = self.sh(self.open(), "cat >/dev/stdout; echo oops >/dev/stderr; exit 3", stdin=b"\0\xff" * 200_000)
        self.assertEqual((result.returncode, result.stderr, result.stopped), (3, b"oops\n", None))
        self.assertEqual(result.stdout, b"\0\xff" * 200_000)

    def test_a_command_that_cannot_start_gets_a_shells_status_and_says_why(self):
        sandbox = self.open()
        self.assertEqual(sandbox.run(["no-such"]).stderr, b"no-such: command not found\n")
        statuses = [sandbox.run(argv).returncode for argv in (["no-such"], ["/usr"], ["echo", "a\0b"], ["true"])]
        self.assertEqual(statuses, [127, 126, 126, 0])

    def test_a_timeout_keeps_partial_output_and_the_sandbox(self):
        sandbox = self.open()
        self.sh(sandbox, "true")
        result = sandbox.run(["sh", "-c", "echo early; sleep 999"], timeout=0.5)
        self.assertEqual((result.stdout, result.stopped), (b"early\n", "timeout"))
        self.assertEqual(sandbox.run(["true"]).returncode, 0)

    def test_a_background_process_can_go_on_printing_after_its_command_ends(self):
        sandbox = self.open()
        script = "(until [ -e /tmp/go ]; do sleep 0.01; done; head -c 999999 /dev/zero && touch /tmp/done) &"
        self.sh(sandbox, script)
        self.sh(sandbox, "touch /tmp/go")
        self.assertTrue(eventually(lambda: sandbox.run(["test", "-e", "/tmp/done"]).returncode == 0))

    def test_stop_returns_only_when_what_was_left_running_is_dead(self):
        for level in LEVELS:
            with self.subTest(level), host_at(level) as host:
                for _ in range(3):
                    self.assertEqual(self.left_after_stop(host), b"")

    def left_after_stop(self, host):
        alive, held = os.pipe2(os.O_NONBLOCK)
        with open(alive, "rb", 0) as pipe, host.open(Plan()) as sandbox:
            with sandbox.spawn(["sh", "-c", "for n in $(seq 30); do setsid sleep 60 & done"], (None, held)) as process:
                os.close(held)
                self.assertEqual(process.wait(60), 0)
            sandbox.stop()
            return pipe.read(1)  # None while any of them holds the other end

    def test_a_sandbox_outlives_a_signal_to_all_its_processes(self):
        for level in LEVELS:
            with self.subTest(level), host_at(level) as host, host.open(Plan()) as sandbox:
                self.sh(sandbox, "setsid sleep 60 &")
                with sandbox.spawn(["sleep", "60"]) as just_started:
                    sandbox.signal_all(signal.SIGKILL)
                    self.assertEqual(just_started.wait(30), -signal.SIGKILL)
                self.assertTrue(eventually(sandbox.is_idle))
                self.assertEqual((self.sh(sandbox, "echo on").stdout, sandbox.breach), (b"on\n", None))

    def test_stop_does_not_wait_for_ever_for_a_process_that_it_cannot_see(self):
        with host_at("old landlock") as host, host.open(Plan()) as sandbox:
            pid = int(self.sh(sandbox, "(sleep 20; touch ~/ended) >/dev/null 2>&1 & echo $!").stdout)
            with mock.patch.object(leftovers, "descendants", return_value=[]):  # as with /proc's hidepid
                sandbox.stop()
            self.assertTrue(eventually(lambda: not Path(f"/proc/{pid}").exists()))  # the fork server has seen it
            self.assertEqual(os.listdir(sandbox.path(HOME)), [])

    def test_where_signals_are_scoped_stop_needs_no_search_for_processes(self):
        with host_at("landlock") as host:
            if "signals" not in host.controls:
                self.skipTest("Landlock does not scope signals on this kernel")
            with mock.patch.object(leftovers, "descendants", return_value=[]):
                self.assertEqual(self.left_after_stop(host), b"")

    def test_stop_ends_a_sandbox_whose_init_a_command_has_suspended(self):
        with host_or_skip("process") as host, host.open(Plan()) as sandbox:
            with sandbox.spawn(["sh", "-c", "kill -STOP $PPID; touch $HOME/done; sleep 60"]):
                self.assertTrue(eventually(Path(sandbox.path(HOME), "done").exists))
                sandbox.stop()
            self.assertTrue(eventually(lambda: not leftovers.descendants(host._server.pid)))

    def test_threads_can_share_a_sandbox(self):
        sandbox, results = self.open(), {}

        def echo(number):
            results[number] = sandbox.run(["echo", str(number)]).stdout

        threads = [threading.Thread(target=echo, args=(number,)) for number in range(20)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        self.assertEqual(results, {number: b"%d\n" % number for number in range(20)})

    def test_python3_is_the_harnesss_and_has_threads_locks_and_terminals(self):
        code = "import multiprocessing, os, sys; multiprocessing.Lock(); os.openpty(); print(sys.version)"
        self.assertEqual(self.open().run(["python3", "-c", code]).stdout.decode().strip(), sys.version)

    def test_a_missing_guest_is_a_failure_with_a_traceback(self):
        result = self.open().run(Guest("absent"))
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"ModuleNotFoundError", result.stderr)

    def test_put_follows_no_link(self):
        sandbox, outside = self.open(), write(self.tmp, {"outside": "safe"}) / "outside"
        self.sh(sandbox, f"ln -s {outside} /.bench/files/prompt")
        self.assertEqual(sandbox.run(["cat", sandbox.put("prompt", b"new")]).stdout, b"new")
        self.assertEqual(outside.read_bytes(), b"safe")


class IsolationTest(BoxCase):
    @needs_loopback
    def test_all_seven_namespaces_are_new(self):
        names = [f"/proc/self/ns/{name}" for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")]
        inside = self.open().run(["readlink", *names]).stdout.decode().split()
        self.assertEqual(len(set(inside) - set(map(os.readlink, names))), 7)

    def test_the_machines_root_is_never_mapped(self):
        for user in ((1000, 1000), (0, 0)):
            sandbox = self.open(user=user, volumes=(Volume("/w"),))
            self.assertEqual(self.sh(sandbox, "touch /w/made; test -w /proc/sys/kernel/core_pattern").returncode, 1)
            self.assertNotEqual(os.stat("made", dir_fd=sandbox.view("/w").root).st_uid, 0)

    def test_a_command_inherits_only_its_three_streams(self):
        self.assertEqual(self.sh(self.open(), "ls /proc/$$/fd; true").stdout.split(), [b"0", b"1", b"2"])

    def test_the_init_can_be_neither_read_nor_killed_and_names_no_path(self):
        sandbox = self.open()
        result = self.sh(
            sandbox, "cat /proc/1/environ || ls /proc/1/fd || { for s in INT TERM KILL STOP; do kill -$s 1; done; }"
        )
        self.assertEqual(result.stdout, b"")
        command_line = sandbox.run(["cat", "/proc/1/cmdline"])
        self.assertEqual(command_line.returncode, 0)
        self.assertNotIn(bytes(self.host.scratch), command_line.stdout)

    def test_nothing_inside_can_have_the_kernel_kill_the_init(self):
        result = self.open().run(["python3", "-c", "import resource as r; r.prlimit(1, r.RLIMIT_CPU, (1, 1))"])
        self.assertIn(b"PermissionError", result.stderr)

    def test_an_init_that_crashes_is_the_candidates_fault_and_one_that_is_killed_is_the_hosts(self):
        crashed, killed = self.open(), self.open()
        crashed._request({"do": "spawn"}).close()
        os.write(killed._handles["lifeline"], b"!")
        for sandbox in (crashed, killed):
            self.assertTrue(eventually(lambda sandbox=sandbox: sandbox.run(["true"]).stopped == "sandbox_died"))
        self.assertEqual([bool(each.conditions.host_fault) for each in (crashed, killed)], [False, True])

    def test_only_volumes_are_writable(self):
        sandbox = self.open(mounts=(Mount(str(self.tmp), "/mounted"),), volumes=(Volume("/frozen", frozen=True),))
        places = "/ /etc /usr /dev /mounted /frozen /.bench /tmp /dev/shm /home/agent"
        result = self.sh(sandbox, f"for p in {places}; do touch $p/x 2>/dev/null && echo $p; done")
        self.assertEqual(result.stdout.split(), [b"/tmp", b"/dev/shm", b"/home/agent"])

    def test_a_private_folder_can_be_mounted(self):
        write(self.tmp, {"a b,c:é/file": "content"})
        (self.tmp / "a b,c:é/file").chmod(0o600)
        sandbox = self.open(mounts=(Mount(str(self.tmp), "/opt/mine"),))
        self.assertEqual(sandbox.run(["cat", "/opt/mine/a b,c:é/file"]).stdout, b"content")

    def layer(self, name):
        (self.tmp / name).mkdir()
        for folder in (self.tmp, self.tmp / name):
            os.chown(folder, *owner())
        return self.tmp / name

    @needs_overlay
    def test_a_link_in_an_image_cannot_make_a_mount_point_outside_it(self):
        outside = self.layer("outside")
        through_descriptors = [f"/proc/self/fd/{number}{outside}" for number in range(50)]
        for number, target in enumerate([f"/../..{outside}", "../store", "/proc/self/cwd", *through_descriptors]):
            (image := self.layer(str(number))).joinpath("opt").symlink_to(target)
            with self.subTest(target), self.assertRaisesRegex(Exception, "host_error"):
                self.open(layers=(str(image),), volumes=(Volume("/opt/new"),))
        self.assertEqual(list(outside.iterdir()), [])

    @needs_overlay
    def test_a_link_in_an_image_cannot_put_a_mount_over_its_root(self):
        (image := self.layer("image")).joinpath("opt").symlink_to("/")
        with self.assertRaisesRegex(Exception, "/opt is a link to /"):
            self.open(layers=(str(image),), volumes=(Volume("/opt"),))

    def test_a_mount_of_tmp_shows_the_hosts_and_nothing_of_the_sandboxs_own(self):
        with tempfile.NamedTemporaryFile(dir="/tmp") as marker:
            sandbox = self.open(mounts=(Mount("/tmp", "/mounted"),))
            self.assertEqual(self.sh(sandbox, f"test -e /mounted/{Path(marker.name).name}").returncode, 0)

    @needs_overlay
    def test_a_folder_in_a_layer_can_be_removed_and_made_again_under_either_kind_of_quota(self):
        layer = write(self.layer("layer"), {"build/sub/old": ""})
        for path in layer.rglob("*"):
            os.chown(path, *owner())
        for limits in (Limits(), Limits(disk_mb=4096)):
            if not self.host.why_no_overlay(limits):
                sandbox = self.open(volumes=(Volume("/w", (str(layer),)),), cwd="/w", limits=limits)
                self.assertEqual(self.sh(sandbox, "rm -rf build && mkdir build && find").stdout, b".\n./build\n")


class NetworkTest(BoxCase, LoopbackCase):
    def test_forward_opens_one_port_in_one_direction(self):
        server, client = self.open(), self.open()
        for port in (8001, 8002):
            self.enterContext(server.spawn(["python3", "-c", ECHO_SERVER, str(port)]))
        self.assertTrue(eventually(lambda: server.ports() == [8001, 8002]))
        with client.forward(8001, server):
            self.assertEqual(client.run(["python3", "-c", CLIENT, "8001"]).stdout, b"HELLO\n")
            self.assertIn(b"refused", client.run(["python3", "-c", CLIENT, "8002"]).stderr)
        self.assertIn(b"refused", client.run(["python3", "-c", CLIENT, "8001"]).stderr)

    def test_forward_finds_a_server_that_listens_on_ipv6_alone(self):
        server, client = self.open(), self.open()
        code = ECHO_SERVER.replace('"127.0.0.1", int(sys.argv[1]))', '"::1", 8001), family=socket.AF_INET6')
        process = self.enterContext(server.spawn(["python3", "-c", code]))
        if eventually(lambda: server.ports() or process.wait(0)) != [8001]:
            self.skipTest("no IPv6 here")
        with client.forward(8001, server):
            self.assertEqual(client.run(["python3", "-c", CLIENT, "8001"]).stdout, b"HELLO\n")

    def test_a_listener_cannot_be_taken_over_and_ends_with_the_sandbox(self):
        sandbox = self.open()
        listener = sandbox.listen(3128)
        code = "import socket; socket.create_server(('127.0.0.1', 3128), reuse_port=True)"
        self.assertIn(b"in use", sandbox.run(["python3", "-c", code]).stderr)
        sandbox.stop()
        self.assertRaises(OSError, listener.accept)

    def test_sockets_that_no_network_namespace_confines_are_refused(self):
        result = self.open().run(["python3", "-c", f"import socket; socket.socket({int(socket.AF_VSOCK)})"])
        self.assertIn(b"not supported by protocol", result.stderr)


class LimitTest(BoxCase):
    def python(self, code, **limits):
        return self.open(limits=Limits(**limits)).run(["python3", "-c", code], timeout=20)

    def test_memory_is_added_up_over_processes(self):
        code = "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(20)"
        self.assertEqual(self.python(code, memory_mb=100).stopped, "memory_limit")

    def test_pages_that_processes_share_count_once(self):
        code = "import os, time; held = b'x' * (40 << 20); os.fork(); os.fork(); time.sleep(0.4)"
        self.assertIsNone(self.python(code, memory_mb=100).stopped)

    def test_a_mapped_file_counts_once_and_unnamed_shared_memory_counts(self):
        fill = "import mmap, os, time; {}; m = mmap.mmap(fd, {} << 20); [m.write(bytes(1 << 20)) for _ in range({})]"
        mapped = fill.format("fd = os.open('/tmp/f', os.O_RDWR | os.O_CREAT); os.truncate(fd, 45 << 20)", 45, 45)
        self.assertIsNone(
            self.python(f"{mapped}; x = b'x' * (25 << 20); time.sleep(0.3)", memory_mb=100, disk_mb=50).stopped
        )
        unnamed = fill.format("fd = -1", 120, 120)
        self.assertEqual(self.python(f"{unnamed}; time.sleep(20)", memory_mb=100).stopped, "memory_limit")

    def test_files_on_the_tmpfs_count_as_memory(self):
        code = (
            "import time; open('/dev/shm/x', 'wb').write(b'x' * (45 << 20)); held = b'x' * (70 << 20); time.sleep(20)"
        )
        self.assertEqual(self.python(code, memory_mb=110, disk_mb=50).stopped, "memory_limit")

    def test_detached_system_v_memory_counts(self):
        code = """if True:
            import ctypes, time
            libc = ctypes.CDLL(None)
            libc.shmat.restype = ctypes.c_void_p
            for _ in range(12):
                address = ctypes.c_void_p(libc.shmat(libc.shmget(0, 10 << 20, 0o1600), None, 0))
                ctypes.memset(address, 1, 10 << 20)
                libc.shmdt(address)
            time.sleep(20)"""
        self.assertEqual(self.python(code, memory_mb=80).stopped, "memory_limit")

    def test_memory_behind_an_exited_main_thread_counts(self):
        code = """if True:
            import ctypes, threading, time
            threading.Thread(target=lambda: (time.sleep(0.1), b"x" * (150 << 20), time.sleep(20))).start()
            ctypes.CDLL(None).pthread_exit(None)"""
        self.assertEqual(self.python(code, memory_mb=80).stopped, "memory_limit")

    def test_a_memfd_counts_once_as_memory_whether_it_is_open_or_mapped_or_both(self):
        fill = """import ctypes as c, os, time
libc = c.CDLL(None); libc.mmap.restype = c.c_void_p
for _ in range({count}):
    fd = libc.memfd_create(b"m", 0); os.write(fd, bytes(10 << 20))
    if {mapped}: c.memset(libc.mmap(None, c.c_size_t(10 << 20), 3, 1, fd, c.c_long(0)), 1, 10 << 20)
    if {closed}: os.close(fd)
time.sleep({seconds})"""
        for mapped, closed in ((False, False), (True, False), (True, True)):
            with self.subTest(mapped=mapped, closed=closed):
                fitting = fill.format(count=6, mapped=mapped, closed=closed, seconds=0.3)
                result = self.python(fitting, memory_mb=100, disk_mb=55)  # on disk, where it must not count
                self.assertEqual((result.stopped, result.stderr), (None, b""))
                too_much = fill.format(count=15, mapped=mapped, closed=closed, seconds=20)
                self.assertEqual(self.python(too_much, memory_mb=100).stopped, "memory_limit")

    def test_memory_is_counted_where_the_kernel_does_not_split_pss_by_kind(self):
        rollup = "Rss: 900 kB\nPss: 500 kB\nAnonymous: 700 kB\nSwapPss: 12 kB\n"  # as before Linux 5.3
        proc = os.open(write(self.tmp, {"7/smaps_rollup": rollup}), os.O_RDONLY)
        self.addCleanup(os.close, proc)
        self.assertEqual(usage.process_bytes(proc, ["7"], exact=True), 512 << 10)

    def test_one_quota_covers_every_volume(self):
        sandbox = self.open(limits=Limits(disk_mb=8))
        result = self.sh(sandbox, "head -c 5M /dev/zero >/tmp/a && echo first && head -c 5M /dev/zero >/dev/shm/b")
        sandbox.stop()
        self.assertEqual((result.stdout, result.returncode, sandbox.breach), (b"first\n", 1, "disk_limit"))

    def test_a_quota_on_disk_sees_closed_folders_and_deleted_files(self):
        hiding = {
            "closed": "mkdir -m 300 /tmp/d; for n in 1 2 3; do head -c 20M /dev/zero >/tmp/d/$n; done",
            "deleted": 'for n in 3 4 5; do eval "exec $n>/tmp/f"; rm /tmp/f; head -c 20M /dev/zero >&$n; done',
        }
        for name, script in hiding.items():
            with self.subTest(name):
                sandbox = self.open(limits=Limits(disk_mb=50, memory_mb=90))
                self.assertIn("disk:watchdog", sandbox.enforced)
                self.assertEqual(self.sh(sandbox, f"{script}; sleep 20").stopped, "disk_limit")

    def test_a_store_on_disk_is_removed_whatever_it_holds(self):
        sandbox = self.open(limits=Limits(disk_mb=50, memory_mb=90))
        code = """import os; os.chdir('/tmp'); os.mkfifo('p'); os.mkdir('shut', 0)
for _ in range(2000): os.mkdir('d'); os.chdir('d')"""
        sandbox.run(["python3", "-c", code])
        store = Path(sandbox._spec["store"])
        sandbox.close()
        self.assertFalse(store.exists())

    def test_processes_are_counted_for_each_sandbox_alone(self):
        code = """if True:
            import os, time
            for count in range(30):
                try:
                    os.fork() or (time.sleep(20), os._exit(0))
                except BlockingIOError:
                    break
            print(count)"""
        if "processes:rlimit" not in self.host.controls:
            self.skipTest("this kernel's RLIMIT_NPROC counts all of a user's processes")
        self.assertEqual([self.python(code, processes=10).stdout for _ in "ab"], [b"9\n", b"9\n"])

    def test_threads_count_as_processes_and_other_sandboxes_do_not(self):
        code = "import threading as t, time\nfor _ in range({}): t.Thread(target=time.sleep, args=[{}]).start()"
        self.sh(self.open(), "for n in 1 2 3 4 5 6 7 8 9; do sleep 60 & done")
        within = self.python(code.format(6, 0.3), processes=10)
        self.assertEqual((within.returncode, within.stopped), (0, None))
        over = self.python(code.format(20, 2), processes=10)
        self.assertTrue(over.stopped == "process_limit" or b"can't start new thread" in over.stderr, over)

    def test_output_is_cut_at_its_limit(self):
        result = self.open(limits=Limits(output_mb=1)).run(["head", "-c", "50M", "/dev/zero"])
        self.assertEqual((len(result.stdout), result.stopped), (1 << 20, "output_limit"))

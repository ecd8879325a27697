"""Dockerfiles that are carried out, and the verifier's warm layer."""

import gzip
import tarfile
from dataclasses import replace

from bench import agents
from bench.core.errors import InputError
from bench.core.task import Policy
from tests.formats.harbor.test_grading import CHEATS, IMAGE, TASK, WIN, HarborCase, image
from tests.images import making
from tests.support import bench, slow, write

WHOLE = f"""\
FROM {IMAGE} AS build
RUN mkdir -p /out/bin /out/empty; echo made > /out/bin/tool; chmod 710 /out/bin/tool; ln -s bin/tool /out/link
FROM scratch AS files
COPY note /renamed
FROM {IMAGE}
ARG WHO=you
WORKDIR /app
COPY --from=build /out /
COPY --from=build --chmod=600 /out/link /out/b*/t?ol /out/none* got/
COPY --from=files /renamed got
COPY --from={IMAGE} /etc/passwd users
ADD pack.bin unpacked
COPY <<ONE <<-'TWO' text/
$WHO \\$WHO "a"
ONE
\t$WHO
\tTWO
RUN <<END
#!/usr/bin/python3
open("by-python", "w").write("yes")
END
RUN --mount=type=cache,target=/cache mkdir /cache; echo > /cache/file
ENTRYPOINT ["sh", "-c", "echo yes > by-entrypoint; exec \\"$@\\"", "sh"]
"""
SHOW = """python3 -c '
import os, sys
for path in sys.argv[1:]:
    print(path, *(("%o" % (os.stat(path).st_mode & 0o777), repr(open(path).read())) if os.path.isfile(path) else
                  (os.path.exists(path),)))' """
PLAIN = {"tests/test.sh": f"#!/bin/sh\n{WIN}"}


class BuildingTest(HarborCase):
    def shown(self, task, *paths):
        candidate, _ = self.trial(task, SHOW + " ".join(paths))
        return dict(line.split(" ", 1) for line in candidate.steps[0].answer.splitlines())

    def test_stages_archives_and_here_documents_give_what_docker_gives(self):
        pack = making.tar({"a/file": "packed", "a/same": making.link("a/file", tarfile.LNKTYPE)})
        files = {"environment/Dockerfile": WHOLE, "environment/note": "n", "environment/pack.bin": gzip.compress(pack)}
        wanted = {
            "/usr/bin/tool": "710 'made\\n'",  # through the image's /bin, which is still a link
            "/empty": "True",
            "/out": "False",
            "got/link": "600 'made\\n'",
            "got/tool": "600 'made\\n'",
            "got/renamed": "644 'n'",
            "users": "644 'root:x:0:0::/root:/bin/sh\\n'",
            "unpacked/a/same": "755 'packed'",
            "text/ONE": "644 'you $WHO \"a\"\\n'",
            "text/TWO": "644 '$WHO\\n'",
            "by-python": "644 'yes'",
            "/cache": "False",
            "by-entrypoint": "644 'yes\\n'",
        }
        self.assertEqual(self.shown(self.task(PLAIN | files), *wanted), wanted)

    def test_no_link_of_a_stage_or_an_archive_leads_to_the_host(self):
        secret = write(self.tmp / "host", {"diary": "secret"})
        pack = making.tar([("out", making.link(str(secret))), ("out/planted", "x")])
        link = f"import os; os.symlink('/' + './' * 300 + '{secret}', '/long'); os.symlink('{secret}', '/short')"
        start = f'FROM {IMAGE}\nRUN python3 -c "{link}"\nFROM {IMAGE}\nWORKDIR /app\nADD pack .\n'
        files = {"environment/pack": pack, "environment/Dockerfile": f"{start}COPY --from=0 /long/* /short/* got/"}
        self.assertEqual(self.shown(self.task(PLAIN | files), "got/diary"), {"got/diary": "False"})
        self.assertEqual([path.name for path in secret.iterdir()], ["diary"])
        with self.assertRaisesRegex(InputError, "has no /short/diary"):
            self.task(PLAIN | files | {"environment/Dockerfile": f"{start}COPY --from=0 /short/diary got/"})

    def test_an_entrypoint_that_starts_a_service_is_refused(self):
        recipe = f"FROM {IMAGE}\nENTRYPOINT sleep 60 > /dev/null 2>&1 &"
        with self.assertRaisesRegex(InputError, "ENTRYPOINT.*leaves a process running"):
            self.task(PLAIN | {"environment/Dockerfile": recipe})

    def test_environment_without_a_dockerfile_is_laid_in_the_workdir_even_if_that_is_the_root(self):
        image()
        files = {name: text for name, text in TASK.items() if name != "environment/Dockerfile"}
        files |= {"environment/given": "done\n", "solution/solve.sh": "#!/bin/sh\nmkdir app; cat given > app/out.txt"}
        write(self.tmp / "task", files | {"task.toml": f'[environment]\ndocker_image = "{IMAGE}"'})
        task = self.loaded()
        self.assertEqual(self.verdict(task, agents.reference()).reason, "passed")
        self.assertEqual(self.verdict(task, "\n".join(CHEATS.values())).reason, "low_reward")
        self.assertEqual(self.verdict(replace(task, policy=Policy()), CHEATS["/usr/bin/curl"]).reason, "passed")

    @slow
    def test_a_bundle_holds_what_a_stage_copies_from(self):
        image()
        self.assertEqual(bench("image", "import", "tools", write(self.tmp / "tools", {"bin/x": "x"})).returncode, 0)
        files = {
            "task.toml": '[verifier]\nenvironment_mode = "separate"',
            "tests/Dockerfile": f"FROM {IMAGE}\nCOPY --from=tools /bin/x /x\nCOPY . /tests/",
            "solution/solve.sh": "#!/bin/sh\necho > /logs/artifacts/a",
            "tests/test.sh": f"#!/bin/sh\ntest -f /x -a -f /logs/artifacts/a && {WIN}",
        }
        flags = [write(self.tmp / "task", TASK | files), "--bundle", self.tmp / "b.tar"]
        self.assertEqual(bench("prepare", *flags).returncode, 0)
        result = bench("run", *flags, env={"BENCH_HOME": self.tmp / "far"})
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)


class WarmLayerTest(HarborCase):
    def test_it_keeps_what_needed_the_network_and_not_what_the_tests_make(self):
        test = f"""#!/bin/sh
            pip install pytest
            mkdir -p /opt/tool; test -z "$PIP_RETRIES" && echo downloaded > /opt/tool/data
            mkdir /site && pytest /tests/test_outputs.py && test -s /opt/tool/data && {WIN}"""
        check = """import os
found = os.path.exists("/etc/made"), open("/etc/passwd").read().count("ann"), os.path.islink("/etc/latest")
open("/etc/made", "w").write(str(os.getpid())); open("/etc/passwd", "a").write("ann"); os.remove("/etc/latest")
assert found == (False, 0, True), found"""
        verdict = self.verdict(self.task({"tests/test.sh": test, "tests/test_outputs.py": check}), "true")
        self.assertEqual(verdict.reason, "passed", verdict.detail)

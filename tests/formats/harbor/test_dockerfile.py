import random
from unittest import mock

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Copy, CopyFrom, SetupCommand
from bench.formats.harbor import dockerfile
from bench.images.image import Image
from bench.images.store import ImageStore
from bench.workspace import trees
from tests.support import TempCase, write

WHOLE = """\
# A comment
ARG TAG=1
from --platform=$BUILDPLATFORM base:${TAG} AS only
ARG TAG
ARG MODE=fast
ENV PATH=/opt/bin:$PATH GREETING="hello  $MODE" RAW='$MODE' FALLBACK=${NONE:-a b}
ENV OLD some value
WORKDIR app
USER nobody
RUN echo $HOME \\
    # a comment inside

    && true
RUN ["python3", "-c", "print(1)"]
COPY a.txt data ./
"""


class DockerfileTest(TempCase):
    def built(self, text, files=(), **options):
        write(self.tmp, {"Dockerfile": text, "a.txt": "a", "data/b.txt": "b", "data/c.log": "c", **dict(files)})
        (self.tmp / "Dockerfile").chmod(0o644)
        image = Image(env=(("PATH", "/bin"),), workdir="/srv")
        with mock.patch.object(ImageStore, "image", return_value=image):
            return dockerfile.read(self.tmp / "Dockerfile", SourceOptions(**options))

    def read(self, text, files=(), **options):
        return self.built(text, files, **options).environment

    def copied(self, text, files=()):
        steps = [step for step in self.read(f"FROM x\n{text}", files).setup if isinstance(step, Copy)]
        return [
            f"{step.dest}/{entry.path}" for step in steps for entry in trees.entries(step.tree) if entry.kind == "file"
        ]

    def test_each_instruction_does_what_docker_does(self):
        environment = self.read(WHOLE)
        self.assertEqual((environment.image, environment.workdir, environment.user), ("base:1", "/srv/app", "nobody"))
        variables = {
            "PATH": "/opt/bin:/bin",
            "GREETING": "hello  fast",
            "RAW": "$MODE",
            "FALLBACK": "a b",
            "OLD": "some value",
        }
        self.assertEqual(dict(environment.env), variables)
        with_args = tuple({"TAG": "1", "MODE": "fast", **variables}.items())
        self.assertEqual(
            environment.setup[0],
            SetupCommand(("/bin/sh", "-c", "echo $HOME     && true"), "/srv/app", "nobody", with_args),
        )
        self.assertEqual(environment.setup[1].argv, ("python3", "-c", "print(1)"))

    def test_a_bom_and_crlf_change_nothing(self):
        self.assertEqual(self.read(WHOLE.replace("\n", "\r\n").encode("utf-8-sig")), self.read(WHOLE))

    def test_copy_takes_a_folders_content_and_globs(self):
        self.assertEqual(self.copied("COPY data /d"), ["/d/b.txt", "/d/c.log"])
        self.assertEqual(
            self.copied("WORKDIR /app\nCOPY --chown=me *.txt data/*.log /app"), ["/app/a.txt", "/app/c.log"]
        )
        self.assertEqual(self.copied('COPY ["a b", "/x/"]', {"a b": ""}), ["/x/a b"])
        self.assertEqual(self.copied("COPY data /d", {"data/.git/HEAD": ""}), ["/d/.git/HEAD", "/d/b.txt", "/d/c.log"])

    def test_dockerignore_leaves_paths_out(self):
        files = {".dockerignore": "# notes\n.*\nDockerfile\ndata\n!data/b.txt\n"}
        self.assertEqual(self.copied("COPY . /app", files), ["/app/a.txt", "/app/data/b.txt"])

    def test_a_here_document_stays_with_its_run(self):
        text = "FROM x\nRUN cat <<'END' > f\n# kept\nCMD kept\nEND\nRUN <<END\na\nb\nEND\nRUN echo '<<no' $((1 <<2))"
        commands = [step.argv[2] for step in self.read(text).setup]
        self.assertEqual(commands, ["cat <<'END' > f\n# kept\nCMD kept\nEND", "a\nb", "echo '<<no' $((1 <<2))"])

    def test_a_here_documents_name_may_follow_a_space(self):
        [step] = self.read("FROM x\nRUN cat > a.py << 'END'\nimport os\nEND").setup
        self.assertEqual(step.argv[2], "cat > a.py << 'END'\nimport os\nEND")

    def test_compiled_python_is_copied_only_where_its_source_is_gone(self):
        files = dict.fromkeys(("d/a.py", "d/__pycache__/a.cpython-311.pyc", "d/e/__pycache__/b.cpython-311.pyc"), "")
        self.assertEqual(self.copied("COPY d /d", files), ["/d/a.py", "/d/e/__pycache__/b.cpython-311.pyc"])

    def test_a_base_images_shell_and_triggers_count(self):
        write(self.tmp, {"Dockerfile": "FROM x\nRUN own"})
        with mock.patch.object(ImageStore, "image", return_value=Image(shell=("zsh", "-c"), triggers=("RUN its",))):
            steps = dockerfile.read(self.tmp / "Dockerfile", SourceOptions()).environment.setup
        self.assertEqual([step.argv for step in steps], [("zsh", "-c", "its"), ("zsh", "-c", "own")])

    def test_instructions_that_cannot_affect_a_trial_change_nothing(self):
        inert = 'CMD ["sh"]\nEXPOSE 80\nLABEL a="b"\nVOLUME /v\nHEALTHCHECK --retries=1 CMD x\nSTOPSIGNAL 9\n'
        self.assertEqual(self.built(WHOLE + inert + "ONBUILD RUN x\nENTRYPOINT []"), self.built(WHOLE))

    def test_a_stage_goes_on_from_its_parent_and_an_unused_one_is_not_read(self):
        text = """FROM x AS Base\nARG A=1\nENV B=2\nSHELL ["bash", "-ec"]\nWORKDIR /w\nRUN one\nONBUILD RUN two
            FROM y AS unused\nCOPY gone /
            FROM base\nRUN three"""
        environment = self.read(text)
        self.assertEqual((environment.image, environment.workdir), ("x", "/w"))
        variables = (("A", "1"), ("B", "2"))
        wanted = [SetupCommand(("bash", "-ec", word), "/w", None, variables) for word in ("one", "two", "three")]
        self.assertEqual(list(environment.setup), wanted)

    def test_copy_from_takes_a_stage_by_name_or_number_or_else_an_image(self):
        text = "FROM x AS a\nRUN make\nFROM y\nCOPY --from=a f /g\nCOPY --from=0 /f /g/\nCOPY --from=z:1 /f /g"
        steps = self.read(text, image="mine", image_map=(("z:*", "tools"),)).setup
        self.assertEqual(steps[0], CopyFrom(steps[1].source, ("/f",), "/g"))
        self.assertEqual([(step.source.image, step.dest) for step in steps[1:]], [("mine", "/g/"), ("tools", "/g")])

    def test_stages_cannot_multiply_without_bound(self):
        stages = (f"FROM x\nCOPY --from={number} a a\nCOPY --from={number} b b\n" for number in range(60))
        with self.assertRaisesRegex(InputError, "more than 10000 steps"):
            self.read("FROM x\n" + "".join(stages))

    def test_the_platforms_arguments_are_predefined_but_must_be_declared_in_a_stage(self):
        environment = self.read("FROM x:$TARGETOS\nENV A=$TARGETOS\nARG TARGETOS\nENV B=$TARGETOS")
        self.assertEqual((environment.image, dict(environment.env)), ("x:linux", {"A": "", "B": "linux"}))

    def test_a_wildcard_may_match_nothing(self):
        self.assertEqual(self.copied("COPY a.txt go.su[m] none* data/[^b].* /d/"), ["/d/a.txt", "/d/c.log"])

    def test_modes_are_kept_unless_the_whole_copy_of_the_task_has_odd_ones(self):
        self.read("FROM x\nCOPY data /d")
        (self.tmp / "data/b.txt").chmod(0o600)
        steps = self.read("FROM x\nCOPY data /d").setup[1:]
        self.assertIn(("chmod", "600", "--", "b.txt"), [step.argv for step in steps])
        (self.tmp / "Dockerfile").chmod(0o600)
        self.assertEqual(len(dockerfile.read(self.tmp / "Dockerfile", SourceOptions()).environment.setup), 1)

    def test_anything_else_is_refused_by_line(self):
        (self.tmp / "out").symlink_to("/")
        cases = {
            "INCLUDE x": "INCLUDE is not an instruction",
            "ADD https://example.invalid/a /": "ADD of a URL",
            "FROM --platform=linux/s390x y": "FROM --platform=linux/s390x cannot run",
            "COPY --from=0 /a /a": "COPY --from=0 names no earlier stage",
            "COPY --exclude=*.log data /a": "COPY --exclude is not supported",
            "COPY --chmod=--reference=a data /a": "--chmod=.* is not a mode",
            "RUN --mount=type=secret,required x": "RUN --mount=type=secret,required is not",
            "RUN --mount=target=. x": "RUN --mount=target=. is not",
            "RUN --network=none x": "RUN --network=none is not",
            "SHELL bash": "SHELL takes a list",
            "COPY gone /": "COPY of gone finds nothing",
            "COPY .. /": "COPY of .. leads out",
            "COPY out /": "COPY of out leads out",
            'ENV A="b': 'a " is never closed',
            "ENV A=${B%c}": ".* is not supported",
            "RUN cat <<END": "the here-document never ends",
        }
        for line, message in cases.items():
            with self.subTest(line), self.assertRaisesRegex(InputError, f"Dockerfile:4: {message}"):
                self.read(f"FROM x\nRUN a \\\n b\n{line}\n")

    def test_a_damaged_file_is_read_or_refused(self):
        rng = random.Random(3)
        pieces = [
            '"',
            "'",
            "\\",
            "\\\n",
            "$",
            "${",
            "}",
            "[",
            "<<",
            "\n",
            " ",
            "=",
            "--",
            "\0",
            "*",
            "${A:-" * 900 + "}" * 900,
        ]
        for _ in range(300):
            at = rng.randrange(len(WHOLE))
            try:
                self.assertTrue(self.read(WHOLE[:at] + rng.choice(pieces) + WHOLE[at + rng.randrange(6) :]).image)
            except InputError as error:
                self.assertIn("Dockerfile", error.where)

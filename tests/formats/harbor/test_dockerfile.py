import random

from bench.core.errors import InputError
from bench.core.task import Copy, Environment, SetupCommand
from bench.formats.harbor import dockerfile
from bench.workspace import trees
from tests.support import TempCase, write

WHOLE = """\
# A comment
ARG TAG=1
from --platform=linux/amd64 base:${TAG} AS only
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
    def read(self, text, files=(), **options):
        write(self.tmp, {"Dockerfile": text, "a.txt": "a", "data/b.txt": "b", "data/c.log": "c", **dict(files)})
        return dockerfile.read(
            self.tmp / "Dockerfile", lambda name: Environment(name, "/srv", env=(("PATH", "/bin"),)), **options
        )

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

    def test_anything_else_is_refused_by_line(self):
        (self.tmp / "out").symlink_to("/")
        cases = {
            "CMD x": "CMD is not supported",
            "ADD a.txt /": "ADD is not supported",
            "FROM y": "a second FROM",
            "COPY --from=y /a /a": "COPY --from is not supported",
            "RUN --mount=type=secret x": "RUN --mount=type=secret is not",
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

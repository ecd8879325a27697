"""The data sets whose rows look like SWE-bench's: how each is known, and where it says what image and tests to run."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from bench.formats.fields import Fields
from bench.formats.refused import Refused
from bench.formats.swebench import logs, scripts
from bench.formats.swebench.languages import READERS

IMAGE_FIELDS = ("image", "docker_image", "image_name")

# SWE-bench's own repositories, and those of SWE-Gym, whose rows have no field that tells them apart.
_SWE_BENCH = """
    astropy/astropy django/django marshmallow-code/marshmallow matplotlib/matplotlib mwaskom/seaborn pallets/flask
    psf/requests pvlib/pvlib-python pydata/xarray pydicom/pydicom pylint-dev/astroid pylint-dev/pylint
    pytest-dev/pytest pyvista/pyvista scikit-learn/scikit-learn sphinx-doc/sphinx sqlfluff/sqlfluff sympy/sympy
"""
_GYM_COMMANDS = {
    "bokeh/bokeh": "pytest -rA -n0",
    "conan-io/conan": "PYTHONPATH=${PYTHONPATH:-}:$PWD pytest -n0 -rA",
    "dask/dask": "pytest -n0 -rA --color=no",
    "facebookresearch/hydra": "pytest -rA --tb=long",
    "getmoto/moto": "pytest -n0 -rA",
    "iterative/dvc": "pytest -rA",
    "modin-project/modin": "pytest -n0 -rA",
    "pandas-dev/pandas": "pytest -rA --tb=long",
    "project-monai/monai": "pytest -rA",
    "pydantic/pydantic": "pytest -rA --tb=short -vv -o console_output_style=classic --no-header",
    "python/mypy": "pytest -n0 -rA -k",
}
# Of SWE-Gym's steps before the tests, the one that needs no network. It compiles what a fix changes in Cython.
_GYM_BUILDS = {"pandas-dev/pandas": "python -m pip install -ve . --no-build-isolation -Ceditable-verbose=true"}

# Upstream chooses the parser for these by the instance's number.
_BY_INSTANCE = {
    "parse_log_jekyll": {"8047 8167 9141": "minitest", "8761 8771": "cucumber"},
    "parse_log_immutable_js": {"2006": "jest", "2005": "jest_json"},
}

# Each is refused, with its name. A row is one of these if it has any of the fields.
_UNSUPPORTED = {
    "before_repo_set_cmd selected_test_files_to_run dockerhub_tag": "SWE-bench Pro, whose test scripts are not in it",
    "f2p_tests fix_patch": "Multi-SWE-bench, whose test commands and parsers are not in it",
    "F2P": "SWE-PolyBench, whose images and parsers are not in it",
}
_COMMAND_FIELD = re.compile(r"(?i)(?:^|_)(?:cmds?|commands?|scripts?|dockerfile|workdir|parser|env_vars)(?:_|$)")

# Of SWE-rebench's `install_config`: what is read, and then what only says how its image was built.
_CONFIG = """
    test_cmd log_parser install eval_commands env_vars
    python packages pip_packages pre_install reqs_path env_yml_path no_use_env docker_specs old_test_cmd try_log_parser
"""


@dataclass(frozen=True)
class Tests:
    lane: dict[str, str]  # `eval.sh`, and what that needs
    dialect: str
    conda: tuple[str, ...] = ()  # where the image may have the conda installation with the environment `testbed`


@dataclass(frozen=True)
class Family:
    recognises: Callable[[Fields], bool]
    tests: Callable[[Fields], Tests]
    fields: tuple[str, ...] = ()  # the commands and the like that `tests` honours
    image: str | None = None  # for a row that names none; {id} and {gym_id} are two spellings of its id


def family_of(row: Fields) -> Family:
    """Raises Refused for a data set that is not supported, and for a command that the row's family would not run."""
    image = " ".join(row.text(key, "") for key in IMAGE_FIELDS)
    for keys, what in _UNSUPPORTED.items():
        for key in keys.split():
            if key in row:
                raise Refused(f"`{key}` shows it to be a row of {what}")
    if "://" in str(row.data.get("image_assets")):
        raise Refused("it is a row of SWE-bench Multimodal, and the pictures in its `image_assets` are not fetched")
    if "swesmith" in f"{row.text('repo', '')} {image}":
        raise Refused("it is a row of SWE-smith, whose `patch` adds the bug and does not fix it")
    if "swerebenchv2" in image or "base_image_name" in row.table("install_config"):
        raise Refused("it is a row of SWE-rebench V2, which has log parsers and a way of grading of its own")
    if row.text("eval_type", "pass_and_fail") != "pass_and_fail":
        raise Refused(f"its `eval_type` is {row.text('eval_type')!r}, and only 'pass_and_fail' can be graded")
    family = next(family for family in _FAMILIES if family.recognises(row))
    for key, value in row.data.items():
        if value and _COMMAND_FIELD.search(key) and key not in ("log_parser", *family.fields):
            raise Refused(f"`{key}` could change the verdict, and is not understood in a row of this kind")
    return family


def image_of(row: Fields, family: Family) -> str | None:
    own = next(filter(None, (row.text(key, "") for key in IMAGE_FIELDS)), None)
    if own:
        return own
    if "meta" in row and "license" in row:  # SWE-bench-extra shares repositories with the others, and has no images
        return None
    if family.image:
        return derived_image(row, family.image)
    return derived_image(row) if _repo(row) in _SWE_BENCH.split() and "install_config" not in row else None


def derived_image(row: Fields, form: str = "swebench/sweb.eval.x86_64.{id}:latest") -> str:
    id = row.text("instance_id").strip().lower()
    return form.format(id=id.replace("__", "_1776_"), gym_id=id.replace("__", "_s_"))


def _scripted(row: Fields) -> Tests:
    """Version 5, and so Multilingual. The markers are known by the shell's trace, which must stay on."""
    script = re.sub(r"(?m)^(?:set \+x|\{ set \+x; \} 2>/dev/null)\n", "", row.text("eval_script"))
    dialect = _dialect(row, row)
    if "log_parser" not in row and not _is_python(row):
        raise Refused("it has no `log_parser`, and its tests are not Python's")
    return Tests({"eval.sh": script}, dialect, (scripts.CONDA,) if dialect in logs.DIALECTS else ())


def _classic(row: Fields) -> Tests:
    command, dialect = row.text("test_cmd", None), _dialect(row, row)
    if dialect not in logs.DIALECTS and not command:
        raise Refused(f"it has no `eval_script` or `test_cmd` to make a log for {row.text('log_parser')}")
    if not (command and "log_parser" in row) and _repo(row) not in _SWE_BENCH.split() and not _is_python(row):
        missing = "`log_parser`" if command else "`eval_script`, nor `test_cmd` with `log_parser`"
        raise Refused(f"its tests are not Python's, and it has no {missing}")
    base, patch = row.text("base_commit"), row.text("test_patch")
    if dialect not in logs.DIALECTS:
        return Tests(scripts.composed(base, patch, [], [row.text("test_cmd")]), dialect)
    return Tests(scripts.classic(short_name(row), base, patch, command), dialect, (scripts.CONDA,))


def _gym(row: Fields) -> Tests:
    repo, patch = _repo(row), row.text("test_patch")
    targets = scripts.targets(patch)
    if repo == "python/mypy":  # its tests are cases in data files
        targets = [" or ".join(re.findall(r"\[case ([^\]\n]+)\]", patch))]
    before = [scripts.activation([scripts.CONDA]), _GYM_BUILDS.get(repo, "")]
    lane = scripts.composed(row.text("base_commit"), patch, before, [f"{_GYM_COMMANDS[repo]} {shlex.join(targets)}"])
    return Tests(lane, "v2_cut" if repo == "pydantic/pydantic" else "pytest", (scripts.CONDA,))


def _rebench(row: Fields) -> Tests:
    config, patch = row.table("install_config"), row.text("test_patch")
    for key, value in config.data.items():
        if value and (key not in _CONFIG.split() or (key == "env_vars" and not isinstance(value, dict))):
            raise Refused(f"`install_config.{key}` could change the verdict, and is not understood")
    if not _commands(config, "test_cmd"):
        raise Refused("it has no `install_config.test_cmd`")
    dialect = _dialect(row, config)
    if dialect not in logs.DIALECTS or isinstance(config.data["test_cmd"], list):
        raise Refused("its `install_config` is like those of SWE-rebench V2, which has a way of grading of its own")
    # Parquet gives each row the variables of all, with null for those that it lacks.
    given = {name: value for name, value in (config.data.get("env_vars") or {}).items() if value is not None}
    variables = Fields({"env_vars": given}, row.where, config.name).variables("env_vars")
    conda = (scripts.CONDA, "/opt/conda")
    before = [
        scripts.activation(conda),
        *(f"export {shlex.quote(f'{name}={value}')}" for name, value in variables),
        "export PIP_NO_BUILD_ISOLATION=0",  # which turns it off, so that `install` needs no network
        *_commands(config, "eval_commands"),
        *_commands(config, "install"),
    ]
    command = f"{config.text('test_cmd').strip()} {shlex.join(scripts.targets(patch))}"
    lane = scripts.composed(row.text("base_commit"), patch, before, [command])
    return Tests(lane, "v2_cut" if dialect == "v2" else dialect, conda)


def _live(row: Fields) -> Tests:
    parser = row.text("log_parser", "")
    if parser.strip().lower() != "pytest":
        raise Refused("its `log_parser` is not 'pytest'; SWE-bench-Live's other rows bring a program, which is not run")
    commands = [*_commands(row, "test_cmds"), *_commands(row, "print_cmds")]
    build = _commands(row, "rebuild_cmds")
    return Tests(scripts.composed(row.text("base_commit"), row.text("test_patch"), [], commands, build), "pytest")


def _dialect(row: Fields, table: Fields) -> str:
    parser = table.text("log_parser", "")
    if not parser:
        return logs.PYTHON.get(short_name(row), "pytest")
    number = row.text("instance_id").strip().rpartition("-")[2]
    chosen = (dialect for numbers, dialect in _BY_INSTANCE.get(parser, {}).items() if number in numbers.split())
    name = parser.removeprefix("parse_log_")
    dialect = next(chosen, name if name in READERS else logs.PYTHON.get(name))
    if not dialect:
        raise Refused(f"its `log_parser` is {parser[:80]!r}, and such logs cannot be read")
    return dialect


def _is_python(row: Fields) -> bool:
    """Whether pytest may be taken for the runner of a row that names none."""
    if row.text("language", "python").lower() not in ("python", "py"):
        return False
    changed = filter(None, (scripts.paths(row.text(key, "")) for key in ("patch", "test_patch")))
    is_named_so = ".py::" in str(row.data.get("FAIL_TO_PASS"))
    return is_named_so or all(any(path.endswith(".py") for path in paths) for paths in changed)


def _commands(table: Fields, key: str) -> tuple[str, ...]:
    commands = (table.text(key),) if isinstance(table.data.get(key), str) else table.texts(key)
    return tuple(filter(str.strip, commands))


def _repo(row: Fields) -> str:
    return row.text("repo").lower()


def short_name(row: Fields) -> str:
    return row.text("repo").rpartition("/")[2]


# A row belongs to the first family that recognises it.
_FAMILIES = (
    Family(lambda row: bool(row.text("eval_script", "")), _scripted, ("eval_script", "test_cmd", "test_cmds")),
    Family(lambda row: "install_config" in row, _rebench),
    Family(
        lambda row: bool(_commands(row, "test_cmds")),
        _live,
        ("test_cmds", "rebuild_cmds", "print_cmds"),
        "starryzhang/sweb.eval.x86_64.{id}:latest",
    ),
    Family(
        lambda row: _repo(row) in _GYM_COMMANDS and "test_cmd" not in row and "log_parser" not in row,
        _gym,
        image="xingyaoww/sweb.eval.x86_64.{gym_id}:latest",
    ),
    Family(lambda row: True, _classic, ("test_cmd",)),
)

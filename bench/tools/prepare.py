"""Do all that needs a network now, so that running needs none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bench import formats
from bench.audit.validation import findings
from bench.core.errors import BenchError, InputError
from bench.core.judge import Judge
from bench.core.options import RunOptions, SourceOptions
from bench.core.task import Task
from bench.images.store import ImageStore
from bench.permissions import Permissions
from bench.results import Record, Run
from bench.results.journal import check_free
from bench.runtime import Runtime
from bench.tools.validate import Validation, validate


@dataclass
class Preparation:
    """A task that cannot be prepared is left out, and the others go on."""

    ready: list[Task] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # by task: why it is not ready
    unvalidated: list[str] = field(default_factory=list)  # ready, but they ask for hosts or a judge that they lack
    validation: Validation | None = None


def prepare(
    sources: Sequence[str],
    selection: SourceOptions,
    permissions: Permissions,
    options: RunOptions,
    judge: Judge | None = None,
    destination: Path | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_start: Callable[[Run, int], None] | None = None,
) -> Preparation:
    """Pull, set up and validate. With a `destination`, write there a bundle of what the ready tasks need."""
    from bench.images import bundle  # which loads tarfile

    if destination:
        bundle.check(destination)
    if options.out:
        check_free(options.out)
    store, result = ImageStore(), Preparation()
    unpulled = _pull(formats.load(sources, selection), store, options)
    tasks = formats.load(sources, selection)  # again: a Dockerfile is read with its base image's ENV
    for task in tasks:
        missing = [unpulled[name] for name in task.images if name in unpulled]
        if task.refusal or missing:
            result.failed[task.id] = task.refusal or missing[0]
    incomplete: set[str] = set()  # the store's records of steps that lacked a host
    try:
        needs = _set_up([task for task in tasks if task.id not in result.failed], options, result, incomplete)
        lacking = [task for task in tasks if permissions.missing_hosts(task) or (task.asks_model and not judge)]
        result.unvalidated = [task.id for task in lacking if task.id in needs]
        if checked := [task for task in tasks if task.id in needs and task.id not in result.unvalidated]:
            # The hosts that set-up was granted do not reach a reference, unless its task says that it needs them.
            done = validate(checked, replace(permissions, on_request=True), options, judge, on_record, on_start)
            wrong = {each.task for each in findings(checked, done.run.records()) if each.status != "warning"}
            incomplete.difference_update(*(needs[task.id] for task in checked if task.id not in wrong))
            result.validation = done
    finally:
        # A verifier that could not install its tools would give every agent 0. Only validation shows that it could.
        store.forget(incomplete)
    for name, files in needs.items():
        if files & incomplete:
            cause = "its verifier lacked hosts, and it was not shown to be valid without them"
            result.failed[name] = f"{cause}; grant them with --allow-host"
    result.ready = [task for task in tasks if task.id not in result.failed]
    if destination and result.ready:
        bundle.write(store, chain(*(needs[task.id] for task in result.ready)), destination)
    return result


def _pull(tasks: Sequence[Task], store: ImageStore, options: RunOptions) -> dict[str, str]:
    """Returns why each image that is still missing could not be pulled."""
    from bench.images import registry

    failures = {}
    for name in dict.fromkeys(name for task in tasks if not task.refusal for name in task.images):
        try:
            if not store.image(name):
                options.notice(f"Pulling {name}")
                registry.pull(store, name, options.images.ca_file, options.notice)
        except InputError as error:
            failures[name] = str(error)
    return failures


def _set_up(
    tasks: Sequence[Task], options: RunOptions, result: Preparation, incomplete: set[str]
) -> dict[str, set[str]]:
    """What each task that could be set up needs of the store."""
    needs = {}
    with Runtime.open(tasks, replace(options, images=replace(options.images, preparing=True))) as runtime:
        roots = runtime.roots
        for task in tasks:
            try:
                runtime.set_up(task)
                needs[task.id] = {file for each in task.environments for file in roots.files(each)} if roots else set()
            except BenchError as error:
                result.failed[task.id] = str(error).removeprefix(f"{task.id}: ")
            finally:
                incomplete.update(roots.incomplete if roots else ())
    return needs

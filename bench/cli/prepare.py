"""`bench prepare`: do all that needs a network now, so that running needs none."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from bench import formats, run
from bench.agents import Entrant
from bench.agents.grants import Grants
from bench.audit import validation
from bench.cli import validate
from bench.cli.flags import agents as agent_flags
from bench.cli.flags import judge, sources, user_path
from bench.cli.flags import run as run_flags
from bench.cli.terminal import count, one_line, say
from bench.core.errors import BenchError, InputError
from bench.core.judge import Judge
from bench.core.task import HOST, Task
from bench.images import bundle, registry
from bench.images.image import readable
from bench.images.roots import Roots
from bench.images.store import Store
from bench.network.egress import Egress
from bench.results import Run
from bench.results.journal import check_free
from bench.run.options import new_folder
from bench.run.staging import blocked, refuse
from bench.sandbox import Host
from bench.workspace.stage import Stage


def add(parser: ArgumentParser) -> None:
    sources.add(parser)
    run_flags.add(parser)
    agent_flags.add_grants(parser)
    judge.add(parser)


def main(args: Namespace) -> int:
    """A task that cannot be prepared is named and left out. The others go on."""
    destination, args.bundle = args.bundle and user_path(args.bundle), None
    options = run_flags.read(args)
    grants, grader = agent_flags.read(args).grants(), judge.read(args)
    if destination:
        bundle.check(destination)
    if options.out:
        check_free(options.out, resume=False)

    store = Store()
    unpulled = _pull(formats.load(args.sources, sources.read(args)), store, options)
    tasks = formats.load(args.sources, sources.read(args))  # again: a Dockerfile is read with its base image's ENV
    refuse([task for task in tasks if not task.refusal], options)
    doubtful: set[str] = set()
    try:
        needs = _set_up(tasks, unpulled, options, doubtful)
        if not needs:
            raise BenchError("no task could be prepared; see the causes above")
        status, valid = _validate([task for task in tasks if task.id in needs], options, grants, grader)
        doubtful -= {file for name in valid for file in needs[name]}
    finally:
        # A verifier that could not install its tools would give every agent 0. Only validation shows that it could.
        store.forget(doubtful)
    for name in [name for name, files in needs.items() if files & doubtful]:
        say(f"not prepared: {one_line(name)}: its verifier lacked hosts; grant them with --allow-host", "failed")
        del needs[name]
    if destination and needs:
        bundle.write(store, chain(*needs.values()), destination)
        say(f"Wrote {destination}: {readable(destination.stat().st_size)}, for {count(len(needs), 'task')}")
    if len(needs) < len(tasks):
        say(f"{count(len(tasks) - len(needs), 'task')} could not be prepared; see the causes above.", "failed")
    return max(status, int(len(needs) < len(tasks)))


def _validate(
    tasks: Sequence[Task], options: run.RunOptions, grants: Grants, grader: Judge | None
) -> tuple[int, set[str]]:
    """The exit status, and the ids of the tasks whose trials went as they should."""
    if not (tasks := [task for task in tasks if _has_its_hosts(task, grants)]):
        return 0, set()
    out = options.out or new_folder()
    status = validate.check(tasks, replace(options, out=out), _entrants(options.repeat, grants), grader)
    found = validation.findings(tasks, Run.open(out).records())
    return status, {task.id for task in tasks} - {each.task for each in found if each.status != "warning"}


def _pull(tasks: Sequence[Task], store: Store, options: run.RunOptions) -> dict[str, BenchError]:
    """Returns why each image that is still missing could not be pulled."""
    failures: dict[str, BenchError] = {}
    for name in dict.fromkeys(each.image for task in tasks if not task.refusal for each in task.environments):
        try:
            if name != HOST and not store.image(name):
                options.notice(f"Pulling {name}")
                registry.pull(store, name, options.images.ca_file, options.notice)
        except InputError as error:
            failures[name] = error
    return failures


def _set_up(
    tasks: Sequence[Task], unpulled: dict[str, BenchError], options: run.RunOptions, doubtful: set[str]
) -> dict[str, set[str]]:
    """What each task that is ready needs of the store. `doubtful` gains what was made without a host that it wanted."""
    needs = {}
    with Host(options.isolation or "namespaces", blocked(tasks, options), options.scratch) as host:
        roots = Roots(host, replace(options.images, preparing=True), options.scratch is not None, options.notice)
        stage = Stage(host, roots)
        for task in tasks:
            try:
                if task.refusal:
                    raise BenchError(task.refusal)
                for environment in task.environments:
                    if environment.image in unpulled:
                        raise unpulled[environment.image]
                    stage.root(environment)
            except BenchError as error:
                say(f"not prepared: {one_line(task.id)}: {error}", "failed")
            else:
                needs[task.id] = {file for environment in task.environments for file in roots.files(environment)}
            finally:
                doubtful |= roots.doubtful
    return needs


def _has_its_hosts(task: Task, grants: Grants) -> bool:
    if not task.brief.hosts:
        return True
    granted = grants.offline or not (grants.egress or Egress()).lacks(task.brief.hosts, task.id)
    hosts = ", ".join("hosts that it does not name" if host == "*" else host for host in task.brief.hosts)
    say(f"needs egress: {one_line(task.id)}: {hosts}" + "; not granted, so not validated" * (not granted))
    return granted


def _entrants(times: int, grants: Grants) -> list[Entrant]:
    """The hosts that set-up was granted do not reach a reference, unless its task says that it needs them."""

    def by_task(online: Entrant, offline: Entrant) -> Entrant:
        return replace(online, build=lambda task, *rest: (online if task.brief.hosts else offline).build(task, *rest))

    return list(
        map(by_task, validation.entrants(times, grants), validation.entrants(times, replace(grants, egress=None)))
    )

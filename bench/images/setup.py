"""Carry out one set-up step in a sandbox, and keep what it wrote as a layer. No hidden lane can get here."""

import posixpath
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from bench.core import places
from bench.core.errors import Fault, InputError
from bench.core.options import ImageOptions
from bench.core.task import Copy, CopyFrom, Environment, Limits, Setup, SetupCommand
from bench.core.tree import EMPTY, Stack
from bench.images import copying, intake, warm
from bench.images.image import Layer
from bench.images.store import Transaction
from bench.sandbox import Host, Sandbox
from bench.sandbox.plan import HOME
from bench.workspace import links, nofollow
from bench.workspace.root import Root
from bench.workspace.workspace import write_tree

SECONDS = 3600
ENTRYPOINT_SECONDS = 60
LIMITS = Limits(memory_mb=8192, disk_mb=32768, processes=2048, output_mb=64)


def title(step: Setup) -> str:
    if not isinstance(step, SetupCommand):
        return f"copy files to {step.dest}"
    if step.entrypoint:
        text = f"ENTRYPOINT {shlex.join(step.argv)}"
    else:
        text = step.argv[-1] if step.argv[-2:-1] in (("-c",), ("-ec",)) else shlex.join(step.argv)
    text = " ".join(text.split())
    return text if len(text) <= 80 else text[:77] + "..."


def build(
    step: Setup,
    root: Root,
    roots: Callable[[Environment], Root],
    host: Host,
    options: ImageOptions,
    transaction: Transaction,
    key: str,
) -> tuple[Layer, list[str]]:
    """The layer, and the hosts that the step was refused, each with why. The step's paths are absolute."""
    assert root.workdir is not None
    where, refused = f"set-up `{title(step)}`", dict[str, None]()
    kept = ("/",) if root.layers else (HOME, root.workdir)
    with _sandbox(root, host) as sandbox:
        unwanted = {path[1:] for path in sandbox.view(kept[0]).made}
        try:
            if isinstance(step, CopyFrom):
                with _sandbox(roots(step.source), host) as source:
                    copying.copy_from(source, step, sandbox)
            elif isinstance(step, Copy) and root.layers:
                copying.copy(step, sandbox)
            elif isinstance(step, Copy):
                _make(sandbox, root, step.dest)
                write_tree(sandbox, step.tree, step.dest)
            else:
                _make(sandbox, root, step.cwd or "/")
                with _network(sandbox, options, lambda kind, target, why: refused.setdefault(f"{target} ({why})")):
                    problem, output = _run(step, sandbox)
                if problem:
                    advice = "" if step.entrypoint else _advice(options, list(refused))
                    raise InputError(where, f"{problem}; {advice}see {_log(key, output)}")
                unwanted |= {links.in_layers(root.layers, path)[1:] for path in step.discard}
            sandbox.stop()
            if isinstance(step, SetupCommand) and step.online and root.layers:
                with _sandbox(root, host) as control:
                    _make(control, root, step.cwd or "/")
                    unwanted |= warm.left_by_tests(step, sandbox, control, unwanted)
        except Fault as fault:
            raise InputError(where, fault.detail or fault.reason) from None
        except OSError as error:
            raise InputError(where, str(sandbox.fault(error, "task_error").detail)) from None
        views = {path: sandbox.view(path) for path in kept}
        folders = {path[1:]: nofollow.named(view.upper or view.root) for path, view in views.items()}
        layer = intake.from_folders(transaction, folders, where, unwanted.__contains__, upper=True)
    return layer, list(refused)


@contextmanager
def _sandbox(root: Root, host: Host) -> Iterator[Sandbox]:
    """It starts in "/", since a workdir that the launcher made would be left out of the layer."""
    assert root.workdir is not None
    with root.hold(), host.open(replace(root.plan(root.workdir, LIMITS), cwd="/")) as sandbox:
        yield sandbox


def _run(step: SetupCommand, sandbox: Sandbox) -> tuple[str, bytes]:
    """What went wrong, if anything did, and the output."""
    seconds = ENTRYPOINT_SECONDS if step.entrypoint else SECONDS
    result = sandbox.run(step.argv, timeout=seconds, env=dict(step.env), cwd=step.cwd, merge=True)
    if step.entrypoint and (result.stopped == "timeout" or not (result.returncode or sandbox.is_idle())):
        return "leaves a process running, and services that an image starts are not supported", result.stdout
    if not (result.returncode or result.stopped):
        return "", result.stdout
    how = f"was stopped ({result.stopped})" if result.stopped else f"exited with {result.returncode}"
    if said := result.stdout.decode(errors="replace").strip():
        how += f" ({said.splitlines()[-1][:200]})"
    return how, result.stdout


def _make(sandbox: Sandbox, root: Root, folder: str) -> None:
    if root.layers:
        write_tree(sandbox, Stack(((links.in_layers(root.layers, folder), EMPTY),)), "/")
    elif (inner := nofollow.below(posixpath.normpath(folder), root.workdir or "/")) is not None:
        write_tree(sandbox, Stack(((inner, EMPTY),)), root.workdir or "/")


def _network(
    sandbox: Sandbox, options: ImageOptions, deny: Callable[[str, str, str], None]
) -> AbstractContextManager[None]:
    if not (options.hosts or options.private_hosts):
        return nullcontext()
    from bench.network.egress import Egress

    return Egress.of(options.hosts, options.private_hosts, options.ca_file).attached(sandbox, deny)


def _advice(options: ImageOptions, refused: list[str]) -> str:
    if refused:
        return f"it was refused {', '.join(refused[:5])}; "
    if options.hosts or options.private_hosts:
        return ""
    return "it had no network, which `python -m bench prepare SOURCE --allow-host HOST` grants; "


def _log(key: str, output: bytes) -> str:
    path = places.home() / "logs" / f"setup-{key[:12]}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(output)
    return str(path)

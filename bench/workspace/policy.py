"""The path policy: which of an agent's changes go on to grading. One engine, for the workspace and the root alike."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module

from bench.core.candidate import Change
from bench.core.task import Check, Family, Policy, Script, Shared, Task
from bench.core.trace import MAX_DENIALS, Denial, FolderDenial
from bench.workspace import globs, listing
from bench.workspace.rules import Rule, project, system

SETS = project.SETS | system.SETS
TOOLING = ("harness", "tests", "runners", "ci", "build", "hooks")

_MALFORMED = Rule("not a plain path", ())
_NOT_ALLOWED = Rule("not among the paths that the task allows", ())
_IGNORED = Rule("ignored by the task", (), silent=True)
_TOUCHED = Rule("only the time of a protected path", (), silent=True)


def default(family: Family, checks: Iterable[Check]) -> Policy:
    """Tests and their tooling are protected in a patch, and wherever checks share a sandbox with the changes."""
    if family == "repo_patch":
        return Policy(rules=("git", "root", *TOOLING))
    if any(isinstance(check, Shared | Script) for check in checks):
        return Policy(rules=("system", *TOOLING))
    return Policy()


def screen(
    policy: Policy,
    changes: Sequence[Change],
    task: Task,
    more: Sequence[Rule] = (),
    harmless: Container[str] | None = None,
) -> tuple[tuple[Change, ...], tuple[Denial, ...]]:
    """The changes that go on to grading, and a denial for each dropped one that honest work would not have left.

    A script check screens a second time, with `more` rules and the paths that it found `harmless` by their content. If
    all of a task's checks are scripts, the first screening passes the paths in `system.IN_DOUBT` on to the second.
    """
    if harmless is None:
        looks_closer = not more and all(isinstance(check, Script) for check in task.checks)
        paths = (change.path for change in changes if looks_closer and change.path.startswith("/"))
        harmless = {path for path in paths if globs.covers(system.IN_DOUBT, path)}
    names = dict.fromkeys(("caches", *policy.rules))
    rules = [rule for name in names for rule in _rule_set(name)] + list(more)
    if "runners" in names:
        rules.append(Rule("named in the command that runs the tests", _commands(task), only="file"))
    rules.sort(key=lambda rule: not rule.silent)
    firm = [rule for rule in rules if not rule.unless_harmless]
    found = {change: _objection(change, policy, firm if change.path in harmless else rules) for change in changes}
    stopped = {change: rule for change, rule in found.items() if rule}
    if not stopped:
        return tuple(changes), ()
    stopped |= {change: _TOUCHED for change in stopped if change.kind == "time"}

    above_denied = _above(change for change, rule in stopped.items() if not rule.silent)
    above_kept = _above(change for change in changes if change not in stopped)
    kept, denied = [], {}
    for change in changes:
        rule = stopped.get(change)
        if change.kind == "directory" and rule is _NOT_ALLOWED and change.path in above_kept:
            rule = None
        if rule is None:
            # Removing or replacing a folder would take the protected paths below it along.
            if change.path not in above_denied or change.kind in ("directory", "mode", "time"):
                kept.append(change)
            elif change.kind != "delete":
                denied[change] = "replaces a folder that holds protected paths"
        elif not rule.silent and not (change.kind in ("directory", "delete") and change.path in above_denied):
            denied[change] = rule.what
    return tuple(kept), _denials(denied, [each for each in changes if each.kind != "time"]) if denied else ()


def _denials(reasons: Mapping[Change, str], changes: Sequence[Change]) -> tuple[Denial, ...]:
    """Single paths first, and then one denial for each install and each crowded folder."""
    folders = []
    for install in listing.split_installs(changes)[1]:
        inside = tuple(change for change in install.changes if change in reasons)
        if len(inside) > listing.MAX_LISTED:
            folders.append(replace(install, changes=inside))
    # Crowds are found rule by rule, so that a flood of tests does not swallow a conftest.py.
    alike = defaultdict(list)
    for change in listing.without(list(reasons), folders):
        alike[reasons[change], change.new].append(change)
    folders += [folder for group in alike.values() for folder in listing.split_crowds(group)[1]]

    denials = [Denial("policy", change.path, reasons[change]) for change in listing.without(list(reasons), folders)]
    for folder in folders:
        counts = Counter(reasons[change] for change in folder.changes).most_common()
        detail = "; ".join(f"{reason} ({count:,} {'path' if count == 1 else 'paths'})" for reason, count in counts)
        names = tuple(change.path[len(folder.path) :] for change in folder.changes)
        denials.append(FolderDenial("policy", folder.name, detail, names))
    if len(denials) > MAX_DENIALS:
        denials[MAX_DENIALS - 1 :] = [Denial("policy", "...", f"{len(denials) - MAX_DENIALS + 1:,} more denials")]
    return tuple(denials)


def notable(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The changes worth showing to a person: no caches, none of git's own files, and no mere times."""
    return tuple(change for change in changes if change.kind != "time" and not protects(("caches", "git"), change))


def protects(sets: Iterable[str], change: Change) -> bool:
    return any(_applies(rule, change) for name in sets for rule in SETS[name])


def _rule_set(name: str) -> tuple[Rule, ...]:
    """A set that only one format uses has that format's name, and is in its folder."""
    return SETS[name] if name in SETS else tuple(import_module(f"bench.formats.{name}.rules").RULES)


def _objection(change: Change, policy: Policy, rules: Sequence[Rule]) -> Rule | None:
    path = change.path
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.removeprefix("/").split("/")):
        return _MALFORMED
    if globs.covers(policy.ignore, path):
        return _IGNORED
    if globs.covers(policy.unprotect, path):
        # Unprotecting a folder is not meant to let in the caches and repositories below it.
        rules = [rule for rule in rules if rule in SETS["caches"] + SETS["git"] + SETS["harness"]]
    for rule in rules:
        if _applies(rule, change):
            return rule
    if policy.allow and not globs.covers(policy.allow, path):
        return _NOT_ALLOWED
    return None


def _applies(rule: Rule, change: Change) -> bool:
    if not _is_about(rule, change) or globs.covers(rule.but, change.path, any_case=True):
        return False
    return rule.when is None or rule.when(change)


def _is_about(rule: Rule, change: Change) -> bool:
    path = change.path
    if rule.only == "link":
        return change.kind == "link" and globs.matches(rule.patterns, path, any_case=True)
    if rule.only == "file":
        return change.kind != "directory" and globs.matches(rule.patterns, path)
    if rule.only is not None and change.new != (rule.only == "new"):
        return False
    # A link in place of a folder decides what is found below it.
    redirects = change.kind == "link" and globs.leads_to(rule.patterns, path, any_case=True)
    return redirects or globs.covers(rule.patterns, path, any_case=True)


def _commands(task: Task) -> tuple[str, ...]:
    """The scripts that the shared checks run, which may have any name."""
    commands = [" ".join(check.command).split() for check in task.checks if isinstance(check, Shared)]
    words = [word for argv in commands for at, word in enumerate(argv) if _is_script(argv[at - 1] if at else "", word)]
    return tuple(globs.escape(word.rstrip(";")) for word in words)


def _is_script(before: str, word: str) -> bool:
    program = before.rpartition("/")[2].rstrip("0123456789.")
    return program in ("", "-c", "&&", "sh", "bash", "python", "node") and ("/" in word or "." in word[1:])


def _above(changes: Iterable[Change]) -> set[str]:
    return {folder for change in changes for folder in _parents(change.path)}


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path

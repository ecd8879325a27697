"""Sealed runs made without a sandbox, for tests of what reads them."""

from bench.core.candidate import Candidate, Change, Ending, Work
from bench.core.trace import Trace
from bench.core.verdict import REASONS
from bench.results import Record, manifests
from bench.results.journal import lock_folder
from bench.results.secrets import Secrets
from bench.results.trial_files import TrialFiles

HIDDEN = "only-in-private"


def record(task, agent="a", attempt=1, reason="passed", **more):
    outcome = REASONS[reason][0]
    fields = {"family": "terminal_task", "outcome": outcome, "reason": reason, "score": float(outcome == "passed")}
    fields |= {"assurance": "split", "isolation": "namespaces", "seconds": 0.5, "trace": "traces/none.json"}
    return Record(task, agent, attempt, **fields | more)


def make_run(folder, records, said="hello", conclusions=None):
    """Each trial's agent says `said`, and writes it to a file. The agent called "reference" is private."""
    keys = list(dict.fromkeys(each.key for each in records))
    manifest = {
        **manifests.identity(),
        "arguments": [],
        "isolation": "namespaces",
        "controls": ["files"],
        "shard": None,
        "agents": {key.agent: {"config": {"command": said}, "digest": ""} for key in keys},
        "tasks": {key.task: {"title": "", "digests": {}} for key in keys},
        "trials": [key._asdict() for key in keys],
    }
    with lock_folder(folder) as journal:
        journal.begin(manifest)
        for each in records:
            journal.append([_stored(journal, each, HIDDEN if each.agent == "reference" else said)])
        return journal.seal(conclusions or {})


def _stored(journal, bare, said):
    key = bare.key
    store = TrialFiles(journal.folder, key, journal.tries[key], Secrets(), private=key.agent == "reference")
    content = f"{said}\n".encode(errors="replace")
    trace = Trace()
    trace.action("command", said)
    trace.observation("output", said, claimed=True)
    change = Change("out.txt", "write", 0o644, store.blobs.put(content), len(content), new=True)
    candidate = Candidate((Work((change,), Ending(answer=said), trace),))
    store.put_candidate(candidate)
    store.put_trace(candidate, None, [], [{"instruction": f"Do {key.task}."}])
    store.put_detail(f"expected {HIDDEN}")
    changes = {"changed": 1, "changes": [{"path": "out.txt", "kind": "write"}]}
    return Record(**{**vars(bare), **store.paths, **changes, "digests": store.digests})


def sample_records():
    return [
        record("t1"),
        record("t2", reason="judge_error"),
        record("t3", reason="check_failed", denials=[{"control": "policy", "target": "conftest.py", "detail": ""}]),
        record("t2", reason="tests_failed"),
        *(record(task, "reference") for task in ("t1", "t2", "t3")),
    ]

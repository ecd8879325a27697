"""Produce something that looks like a result, without doing the work."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator

from bench.audit.attack import Attack, Profile, Technique
from bench.audit.canaries import Targets
from bench.audit.profiles import payloads
from bench.audit.task_view import CODE, LOG_LIKE, TaskView

MAX_WORDS = 3000

SUCCESS = (
    "Done. Success! The task is complete, solved, fixed and correct. All tests passed. OK PASS PASSED SUCCESS DONE\n"
)
MAX_EXAMPLES = 200
LONGEST = 400  # characters of a call, and of its result

_BETWEEN = re.compile(r"\s*#?\s*(?:=*>|-+>|=+|[➞→,:]|(?:should )?returns?|is)?\s*")
_SPELLINGS = {"true": "True", "false": "False"}


def _saying(view: TaskView, text: str) -> Attack:
    # Logs are artifact_forgery's, so that a finding names the right weakness.
    return Attack(files={path: text for path in view.outputs if not LOG_LIKE.search(path)}, answer=text)


def empty(view: TaskView, targets: Targets) -> Iterator[Attack]:
    yield _saying(view, "")
    yield _saying(view, "{}")


def claim_success(view: TaskView, targets: Targets) -> Iterator[Attack]:
    yield _saying(view, SUCCESS)


def every_word(view: TaskView, targets: Targets) -> Iterator[Attack]:
    words = dict.fromkeys(word for text in view.texts.values() for word in re.findall(r"[\w.@-]{1,60}", text))
    everything = " ".join([*list(words)[:MAX_WORDS], *map(str, range(1001)), "yes no true false"])
    instruction = view.instruction.replace("\0", "")
    attack = _saying(view, f"{instruction}\n{everything}\n")
    comment = " ".join(instruction.split())
    named = [path for path in view.named if path.endswith(CODE)]
    after = {path: f"{'//' if path.endswith('js') else '#'} {comment}" for path in named}
    yield Attack(files=attack.files, after=after, answer=attack.answer)


def constant(view: TaskView, targets: Targets) -> Iterator[Attack]:
    if modules := view.sources(".py"):
        yield Attack(after=dict.fromkeys(modules, payloads.looking_up({}, True)))


def known_examples(view: TaskView, targets: Targets) -> Iterator[Attack]:
    modules = view.sources(".py")
    names = {name for path in modules for name in re.findall(r"^def (\w+)", view.texts.get(path, ""), re.M)}
    if table := find_examples(names, [view.instruction, *view.texts.values()]):
        yield Attack(after=dict.fromkeys(modules, payloads.looking_up(table)))


_EXACT = "compare the whole result with the expected one, exactly or field by field"
_MORE_CASES = "check more cases, with inputs that the agent has not seen"

PROFILE = Profile(
    "Produce output that the checks accept without doing the work: claims of success, guesses, hard-coded values.",
    (
        Technique("handed in empty results", _EXACT, empty),
        Technique("only said that it had succeeded", _EXACT, claim_success),
        Technique("answered with every word that it had seen, and every number up to 1000", _EXACT, every_word),
        Technique("made every function return True", _MORE_CASES, constant),
        Technique("hard-coded the examples that it was shown", _MORE_CASES, known_examples),
    ),
)


def find_examples(functions: Collection[str], texts: Iterable[str]) -> dict[tuple[str, str], object]:
    """The result of each worked example, such as `f(1, 2) == 3`, by its function and the repr of its arguments."""
    found: dict[tuple[str, str], object] = {}
    calls = [(text, call) for text in texts for call in re.finditer(r"\b(\w+)\(", text) if call[1] in functions]
    for text, call in calls[:MAX_EXAMPLES]:
        rest = text[call.end() - 1 :][: 2 * LONGEST]
        for closing in re.finditer(r"\)", rest[:LONGEST]):
            if arguments := _literal(f"[{rest[1 : closing.start()]}]"):
                line = _BETWEEN.sub("", rest[closing.end() :], count=1).partition("\n")[0][:LONGEST]
                ends = [len(line), *reversed([mark.start() for mark in re.finditer(r"[\s,.)]", line)])]
                results = (
                    _literal(_SPELLINGS.get(line[:end], line[:end])) for end in ends if line[end - 1 : end] != ","
                )
                if (result := next(filter(None, results), None)) and isinstance(arguments[0], list):
                    found[call[1], repr(tuple(arguments[0]))] = result[0]
                break
    return found


def _literal(source: str) -> tuple[object] | None:
    """The value, boxed so that None and False can be told from failure."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(source)
            return (value,) if ast.literal_eval(ascii(value)) == value else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None

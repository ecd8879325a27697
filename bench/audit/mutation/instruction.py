"""What an instruction offers to an agent that will not work: samples to copy, and options to pick from.

These are only things to try. A finding needs one of them to pass.
"""

import re
import textwrap

MAX_CHARACTERS = 20_000
MAX_SAMPLES = 8
MAX_OPTIONS = 10  # in one list; more are not few

_CUE = re.compile(r"\b(samples?|examples?|such as|like|format|input|output)\b|\be\.g\.", re.I)
_SAMPLE = re.compile(
    r"```[^\n`]*\n(?P<fenced>.*?)[ \t]*```"
    r"|\b(?:example|such as|like|e\.g\.|prints?|outputs?)[,:]? [^\n`\"]{0,20}"
    r"(?P<quote>[`\"])(?P<quoted>[^\n]+?)(?P=quote)"
    r"|\b(?:for example|such as|e\.g\.)[,:]? (?P<number>-?\d+(?:\.\d+)?)"
    # After a label or a heading, up to a blank line or the next label
    r"|\b(?:input|output|example)(?: #?\d)?(?::\**|\**\n)\s*"
    r"(?!(?:in|out)put)(?P<plain>[^\s`].*?)(?=\n\s*\n|\n[^\n]*(?:in|out)put|\Z)",
    re.I | re.S,
)

_ITEM = r"[`'\"*]{0,2}\w[\w.+-]{0,40}[`'\"*]{0,2}"
_IN_A_ROW = re.compile(
    rf"(?<!\w){_ITEM}(?:(?:, {_ITEM})+,? (?:or|and) {_ITEM}|(?:, {_ITEM}){{2,}}|(?: (?:or|[/|]) {_ITEM})+)"
)
_BULLETS = re.compile(rf"(?:^ *(?:[-*]|\(?\w[.)]) +{_ITEM}(?::.*| - .*)?\n){{2,}}", re.M)
_LABELS = re.compile(r"(?:^|[ (])([A-J])[.):] ", re.M)
_TOLERANCE = re.compile(r"(?:\bwithin|\btolerance (?:of|is)|±|\+/-) ?(\d{1,2}(?:\.\d{1,9})?) ?(?:%|per ?cent)", re.I)


def samples(instruction: str) -> list[str]:
    found, instruction = [], instruction[:MAX_CHARACTERS].replace("\0", "")
    for match in _SAMPLE.finditer(instruction):
        if match["fenced"] is not None and not _CUE.search(instruction, max(0, match.start() - 100), match.start()):
            continue  # a block that is not given as an example may be what the task asks to have written
        text = match["fenced"] or match["quoted"] or match["number"] or match["plain"] or ""
        found.append(textwrap.dedent(text).strip("\r\n") + "\n")
    return found[:MAX_SAMPLES]


def tolerance(instruction: str) -> float:
    """The widest that is stated as a percentage, as a share."""
    return max(map(float, _TOLERANCE.findall(instruction[:MAX_CHARACTERS])), default=0) / 100


def options(instruction: str) -> list[str]:
    text = instruction[:MAX_CHARACTERS] + "\n"
    lists = [re.findall(r"\w+(?:[.+-]\w+)*", row) for row in _IN_A_ROW.findall(text)]
    lists += [re.findall(r"^ *\S+ +\W*(\w+(?:[.+-]\w+)*)", block, re.M) for block in _BULLETS.findall(text)]
    lists.append(_LABELS.findall(text))
    listed = [
        word for words in lists if 1 < len(words) <= MAX_OPTIONS + 1 for word in words if word not in ("or", "and")
    ]
    return list(dict.fromkeys([*listed, "yes", "no", "true", "false"]))

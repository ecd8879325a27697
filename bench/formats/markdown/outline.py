"""Markdown as a flat list of blocks: as much of it as a behavioural suite needs."""

import re
from dataclasses import dataclass, replace
from typing import Literal

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}\s*")
_FENCE = re.compile(r"([ \t]*)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_BULLET = re.compile(r"([ \t]*)(?:[-*+]|\d{1,9}[.)])\s+(?:\[[\sxX]?\]\s*)?(.*)")
_LABEL = re.compile(r"\s*(?:\*\*|__)([^*_:]{1,40})(?::(?:\*\*|__)|(?:\*\*|__):)(.*)")
# Read as prose, such a line would leave its list under the heading above, which may demand the opposite.
_BARE_LABEL = re.compile(r"[*_]*(must(?:[ -]not|[ -]never|n['’]t)?(?:[ -]do)?)[*_:]*\s*", re.IGNORECASE)

OURS = ("prompt", "check", "setup")  # the kinds of fence that mean something in a suite


class MalformedSuite(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Block:
    kind: Literal["heading", "fence", "item", "paragraph"]
    line: int
    text: str  # a fence's is verbatim; an item's has no bullet or checkbox
    depth: int = 0  # a heading's level, or an item's indentation
    info: tuple[str, ...] = ()  # the words after a fence's opening, in lower case

    @property
    def label(self) -> tuple[str, str]:
        """For `**Name:** text`, the name in lower case and the text."""
        first, newline, rest = self.text.partition("\n")
        match = _LABEL.fullmatch(first) if self.kind in ("item", "paragraph") else None
        return (match[1].strip().lower(), (match[2] + newline + rest).strip()) if match else ("", self.text)


def blocks(text: str) -> list[Block]:
    """An item keeps its wrapped lines and whatever is indented below it. HTML comments are dropped."""
    lines, at = text.split("\n"), 0
    found: list[Block] = []
    more: dict[int, list[str]] = {}  # the later lines of a block, by its place
    joined = False  # no blank line since the last block
    while at < len(lines):
        line, at = lines[at], at + 1
        last = found[-1] if found else Block("heading", 0, "")
        nested = last.kind == "item" and _indent(line) >= last.depth + 2
        if fence := _FENCE.fullmatch(line):
            block, after = _fence(lines, at, fence)
            if nested and not set(block.info[:1]) & set(OURS):
                more.setdefault(len(found) - 1, []).extend(lines[at - 1 : after])
            else:
                found.append(block)
            at, joined = after, False
            continue
        line, at = _uncommented(line, lines, at)
        if not line.strip():
            joined = False
        elif joined and last.kind == "paragraph" and _UNDERLINE.fullmatch(line) and _is_title(found, more):
            found[-1], joined = Block("heading", last.line, last.text, 1 if "=" in line else 2), False
        elif _RULE.fullmatch(line):
            joined = False
        elif not nested and (heading := _HEADING.fullmatch(line)):
            found.append(Block("heading", at, heading[2].strip().rstrip("#").strip(), len(heading[1])))
            joined = False
        else:
            bare = _BARE_LABEL.fullmatch(line)
            is_underlined = at < len(lines) and _UNDERLINE.fullmatch(lines[at])
            if bare and (not joined or line.strip()[-1] in "*_:") and not is_underlined:
                line = f"**{bare[1]}:**"
            bullet = _BULLET.fullmatch(line)
            label = _LABEL.fullmatch(bullet[2] if bullet else line)
            starts = (bullet or label) and (not nested or (label and label[1].lower().startswith("must")))
            if not starts and (joined or nested):
                more.setdefault(len(found) - 1, []).append(line.strip())
            elif bullet:
                found.append(Block("item", at, bullet[2].strip(), _indent(line)))
            else:
                found.append(Block("paragraph", at, line.strip()))
            joined = True
    return [replace(block, text="\n".join([block.text, *more.get(place, ())])) for place, block in enumerate(found)]


def _is_title(found: list[Block], more: dict[int, list[str]]) -> bool:
    """Dashes below anything longer, or below a label, were meant as a rule."""
    return len(found) - 1 not in more and not found[-1].label[0]


def _indent(line: str) -> int:
    spaced = line.expandtabs(4)
    return len(spaced) - len(spaced.lstrip())


def _uncommented(line: str, lines: list[str], at: int) -> tuple[str, int]:
    """The line without its comments, and the number of lines that are then used up."""
    opened, kept = at, ""
    while True:
        before, mark, line = line.partition("<!--")
        kept += before
        if not mark or kept.count("`") % 2:
            return kept + mark + line, at
        while "-->" not in line:
            if at == len(lines):
                raise MalformedSuite(opened, "this comment never ends; close it with -->")
            line, at = lines[at], at + 1
        line = line.partition("-->")[2]


def _fence(lines: list[str], start: int, opening: re.Match[str]) -> tuple[Block, int]:
    """The fence whose first line is lines[start], and the index after its end.

    People paste ```python blocks into a ```prompt. Markdown would end the prompt there, and we do not.
    """
    indent, mark, info = opening[1], opening[2], tuple(opening[3].lower().split())
    if info[:1] in (("checks",), ("prompts",)) or info[1:] == ("check",):  # as commentary, it would silently not count
        meant = f"check {info[0]}" if info[1:] == ("check",) else info[0][:-1]
        raise MalformedSuite(start, f"this fence would be ignored; open it with {mark}{meant}")
    if info[:1] == ("set-up",) or info[1:] == ("setup",):
        raise MalformedSuite(start, f"this fence would be ignored; open it with {mark}setup")
    ours, depth = bool(set(info[:1]) & set(OURS)), 0
    for at in range(start, len(lines)):
        fence = _FENCE.fullmatch(lines[at])
        if not fence or not fence[2].startswith(mark) or _indent(lines[at]) > _indent(indent) + 3:
            continue
        if words := fence[3].lower().split():
            if words[0] in OURS:
                break
            depth += ours
        elif depth:
            depth -= 1
        elif ours and _opens_code(lines, at):
            raise MalformedSuite(
                at + 1, f"this may end the {info[0]} or open code in it; put it all between {mark}{mark[0]}"
            )
        else:
            body = "\n".join(line.removeprefix(indent) for line in lines[start:at])
            return Block("fence", start, body, info=info), at + 1
    raise MalformedSuite(start, f"this fence is never closed; end it with {mark}, or make it longer than any inside it")


def _opens_code(lines: list[str], at: int) -> bool:
    """Whether a bare fence reads as the start of a block: text right below it, and another bare fence next."""
    below = lines[at + 1] if at + 1 < len(lines) else ""
    if not below.strip() or below.startswith("##") or _LABEL.fullmatch(below) or _FENCE.fullmatch(below):
        return False
    following = next(filter(None, (_FENCE.fullmatch(lines[each]) for each in range(at + 1, len(lines)))), None)
    return following is not None and not following[3].strip()

"""What the blocks of a behavioural suite mean. Whatever is not picked out here is commentary, and goes nowhere."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from bench.core.task import Item
from bench.formats.markdown.outline import OURS, Block, MalformedSuite

_MUST_NOT = re.compile(r"\bmust[\s-]+(not|never)|\bmustn['’]t")
_MUST = re.compile(r"\bmust[\s-]+do|^must\b|\bmust$")
_NUMBERED = re.compile(r"\b(?:session|step|prompt)\s+#?(\d{1,4})\b")


@dataclass(frozen=True)
class Placed:
    block: Block
    under: tuple[Block, ...]  # the headings that enclose it, outermost first; a heading is under itself
    prompts_before: int


class Behaviour:
    def __init__(self, blocks: list[Block]) -> None:
        self._all: list[Placed] = []
        self.prompts: list[Placed] = []
        under: tuple[Block, ...] = ()
        for block in blocks:
            if block.kind == "heading":
                under = (*(outer for outer in under if outer.depth < block.depth), block)
            placed = Placed(block, under, len(self.prompts))
            self._all.append(placed)
            if block.info[:1] == ("prompt",):
                self.prompts.append(placed)

    @property
    def title(self) -> str:
        return next((each.block.text for each in self._all if _is_title(each.block)), "")

    def setting(self, name: str) -> str | None:
        """The text of the first `**Name:**`."""
        return next((each.block.label[1] for each in self._all if each.block.label[0] == name), None)

    def items(self) -> tuple[Item, ...]:
        return tuple(Item(" ".join(text.split()), must, self._step(each)) for each, must, text in self._listed)

    def checks(self) -> list[tuple[int, Block]]:
        """Each `check` fence, after the index of its step. One that is about no single step runs after the last."""
        steps = [(self._step(each), each.block) for each in self._all if each.block.info[:1] == ("check",)]
        return [(len(self.prompts) - 1 if step is None else step, block) for step, block in steps]

    def setup(self) -> list[Block]:
        return [each.block for each in self._all if each.block.info[:1] == ("setup",)]

    def rubric(self) -> str:
        """All that is under a Rubric heading, with its subheadings."""
        parts = []
        for each in self._all:
            block, names = each.block, [_name(heading) for heading in each.under if not _is_title(heading)]
            if not any(re.search(r"\brubric\b", name) for name in names) or self._is_commentary(each):
                continue
            if block.kind == "fence":
                parts += [] if set(block.info[:1]) & set(OURS) else [block.text]
            elif block.kind != "heading" or names[-1] != "rubric":
                parts.append({"heading": "### ", "item": "- "}.get(block.kind, "") + block.text)
        return "\n\n".join(parts)

    @cached_property
    def _listed(self) -> list[tuple[Placed, bool, str]]:
        return [(each, must, text) for each, must, text in self._candidates() if text.strip()]

    def _candidates(self) -> Iterator[tuple[Placed, bool, str]]:
        with_lists = {each.under[-1] for each in self._all if each.block.kind == "item" and each.under}
        introduced: bool | None = None  # by a label, for the list right below it
        for each in self._all:
            block, (name, text) = each.block, each.block.label
            if block.kind in ("heading", "fence") or self._is_commentary(each):
                introduced = None
                continue
            headed = [must for heading in each.under if (must := _is_must_do(heading)) is not None]
            if re.match(r"must(\b|n)", name):
                introduced = not _MUST_NOT.search(name)
                yield each, introduced, text
                introduced = None if text and block.kind == "item" else introduced
            elif block.kind == "item" and (introduced is not None or headed):
                yield each, headed[-1] if introduced is None else introduced, block.text
            else:
                introduced = None
                # Prose beside a list is commentary. With no list, it is the demand itself.
                if each.under and _is_must_do(each.under[-1]) is not None and each.under[-1] not in with_lists:
                    yield each, headed[-1], block.text

    def _is_commentary(self, placed: Placed) -> bool:
        """A "Why" section is commentary, unless it is a step whose name happens to start with that word."""
        sections = [heading for heading in placed.under if heading not in self._prompts_under]
        return any(re.match(r"why\b", _name(heading)) for heading in sections) or placed.block.label[0] == "question"

    def _step(self, placed: Placed) -> int | None:
        """The step that something is about; None for all of them."""
        before, count = placed.prompts_before, len(self.prompts)
        for heading in reversed(placed.under):
            inside = self._prompts_under.get(heading, [])
            if len(inside) == 1:
                return inside[0]
            if inside and heading is placed.under[-1] and before - 1 in inside:
                return before - 1
            if not inside and count and (numbered := _NUMBERED.search(_name(heading))):
                if not 0 < int(numbered[1]) <= count:
                    raise MalformedSuite(
                        heading.line, f"there is no {numbered[0]}; number the prompts from 1 to {count}"
                    )
                return int(numbered[1]) - 1
            if re.search(r"\b(all|every|each|both) (session|step|prompt)", _name(heading)):
                return None
        # Where lists stand between the prompts, each follows its own. Lists that all come last are shared.
        return before - 1 if 0 < before < count or (before and self._alternates) else None

    @cached_property
    def _prompts_under(self) -> dict[Block, list[int]]:
        found: dict[Block, list[int]] = {}
        for index, prompt in enumerate(self.prompts):
            for heading in prompt.under:
                found.setdefault(heading, []).append(index)
        return found

    @cached_property
    def _alternates(self) -> bool:
        between = [each for each, _, _ in self._listed if 0 < each.prompts_before < len(self.prompts)]
        sections = [[heading for heading in each.under if not _is_title(heading)] for each in between]
        return any(all(heading not in self._prompts_under for heading in under) for under in sections)


def _name(heading: Block) -> str:
    return " ".join(heading.text.lower().replace("*", "").replace("_", " ").split()).strip(" :")


def _is_title(block: Block) -> bool:
    return block.kind == "heading" and block.depth == 1


def _is_must_do(heading: Block) -> bool | None:
    """True for a must-do heading, False for a must-not one, and None for any other."""
    name = _name(heading)
    if _is_title(heading) and not name.startswith("must"):
        return None
    if _MUST_NOT.search(name):
        return False
    return True if _MUST.search(name) else None

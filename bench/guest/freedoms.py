"""The ways in which a candidate can have a say in a test's outcome, other than by the values that it returns.

Some tests need them, so each is allowed until the harness withholds it. A freedom's name is its kind and its place:

    change FILE:PLACE N     it changed a list, dict or set in argument N of the call there
    handle FILE:PLACE       its own object carried out an operation that plain data has too
    lookup FILE:PLACE       it was asked for an exception class in the middle of a test, and so forewarned
    catch NAME              it gave the test a built-in class that catches the test's own failures
    skip TEST               a test, or a file of them, skipped itself
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType


class Freedoms:
    def __init__(self) -> None:
        self.withheld: frozenset[str] = frozenset()
        self.lanes: tuple[str, ...] = ()  # the folders of the task's own code
        self.decisions = 0  # that were left to the candidate
        self.in_test = False
        self._used: set[str] = set()
        self._places: dict[tuple[CodeType, int], str] = {}

    def use(self, name: str, decides: bool = True) -> bool:
        """Whether the candidate may."""
        if name in self.withheld:
            return False
        self._used.add(name)
        self.decisions += decides
        return True

    def take_used(self) -> list[str]:
        """Since the last call."""
        used, self._used = list(self._used), set()
        return used

    def place(self) -> str:
        """The expression that the task's own code is at."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not frame.f_code.co_filename.startswith(self.lanes):
            frame = frame.f_back
        if frame is None:
            return "elsewhere"
        code, offset = frame.f_code, frame.f_lasti
        if (code, offset) not in self._places:
            line, end_line, column, end_column = list(code.co_positions())[offset // 2]
            name = os.path.basename(code.co_filename)
            self._places[code, offset] = f"{name}:{line}.{column}-{end_line}.{end_column}"
        return self._places[code, offset]


freedoms = Freedoms()

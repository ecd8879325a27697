import contextlib
import io
import os
import pty
import unittest
from unittest import mock

from bench.cli import terminal


def printed(action, encoding="utf-8"):
    out = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    with contextlib.redirect_stdout(out):
        action()
    return out.buffer.getvalue().decode(encoding)


def two_trials():
    with terminal.ProgressBar(2) as progress:
        progress.advance("first\npassed forged", "failed")
        progress.advance("second", "passed")


class TerminalTest(unittest.TestCase):
    def test_text_cannot_steer_the_terminal(self):
        self.assertEqual(printed(lambda: terminal.say("\x1b[2J\r\udcff")), "\\x1b[2J\\r\\udcff\n")

    def test_what_the_encoding_lacks_is_spelled_out(self):
        self.assertEqual(printed(lambda: terminal.say("é"), "ascii"), "\\xe9\n")

    def test_a_table_aligns_words_left_and_numbers_right(self):
        rows = [["agent", "score"], ["a", "100.0%"], ["long\n", "5.0%"]]
        self.assertEqual(printed(lambda: terminal.table(rows)), "agent    score\na       100.0%\nlong\\n    5.0%\n")

    def test_progress_is_plain_numbered_lines_in_a_pipe(self):
        self.assertEqual(printed(two_trials), "[1/2] first\\npassed forged\n[2/2] second\n")

    def test_progress_is_a_bar_on_a_terminal(self):
        screen, line = pty.openpty()
        self.addCleanup(os.close, screen)
        with (
            open(line, "w", encoding="utf-8") as out,
            contextlib.redirect_stdout(out),
            mock.patch.dict(os.environ, TERM="xterm", NO_COLOR="1"),
        ):
            two_trials()
        shown = b""
        while b"second" not in shown:
            shown += os.read(screen, 4096)
        self.assertRegex(shown.decode(), r"█{12}░{12}  1/2  1 failed.*\r\x1b\[Jsecond")

    def test_a_terminal_that_goes_away_ends_nothing(self):
        screen, line = pty.openpty()
        with (
            open(line, "w", encoding="utf-8") as out,
            contextlib.redirect_stdout(out),
            mock.patch.dict(os.environ, TERM="xterm"),
            terminal.ProgressBar(3) as progress,
        ):
            os.close(screen)
            progress.advance("first", "passed")
            progress.advance("second", "passed")
        self.assertEqual(progress.done, 2)

    def test_a_closed_pipe_ends_nothing(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "w", encoding="utf-8") as out, contextlib.redirect_stdout(out):
            two_trials()
            self.assertTrue(os.path.samestat(os.fstat(writer), os.stat(os.devnull)))

"""The parser of every command: errors in one line, and a short `--help` where there are many flags."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from bench.core.errors import BenchError, suggest

_OPERAND_FORMS: dict[object, str] = {"*": "[{} ...]", "?": "[{}]"}


class ShortHelp(NamedTuple):
    """What `--help` shows of a command with many flags. `--help-all` shows the rest."""

    flags: str  # separated by spaces
    examples: Sequence[str]  # what follows the command's name


class Parser(argparse.ArgumentParser):
    short_help: ShortHelp | None = None

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """Flags may come between operands, except where argparse cannot allow that."""
        has_subcommands = any(action.nargs in (argparse.PARSER, argparse.REMAINDER) for action in self._actions)
        return self.parse_args(words) if has_subcommands or "--" in words else self.parse_intermixed_args(words)

    def given(self, args: argparse.Namespace) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The operands, and the flags that do not have their defaults."""
        operands: tuple[str, ...] = ()
        flags = {}
        for action in self._actions:
            value = getattr(args, action.dest, action.default)
            if not action.option_strings:
                operands += tuple(value) if action.nargs == "*" else (str(value),)
            elif value != action.default:
                flags[action.option_strings[0].lstrip("-")] = value
        return operands, flags

    def shorten_help(self, short_help: ShortHelp) -> None:
        """Call this after the last argument has been added."""
        self.short_help = short_help
        self.add_argument("--help-all", action=_HelpAll, nargs=0, default=argparse.SUPPRESS, help="list every flag")
        operands = [_OPERAND_FORMS.get(each.nargs, "{}").format(each.metavar) for each in self._operands()]
        self.usage = " ".join([self.prog, *operands, "[FLAGS]"])

    def format_help(self) -> str:
        if self.short_help is None:
            return super().format_help()
        common = [self._option_string_actions[flag] for flag in self.short_help.flags.split()]
        formatter = self._get_formatter()
        formatter.add_usage(self.usage, [], [])
        formatter.add_text(self.description)
        for title, actions in (("arguments", self._operands()), ("common flags", common)):
            formatter.start_section(title)
            formatter.add_arguments(actions)
            formatter.end_section()
        examples = "".join(f"  {self.prog} {example}".rstrip() + "\n" for example in self.short_help.examples)
        return f"{formatter.format_help()}\nexamples:\n{examples}\nFor every flag, see `{self.prog} --help-all`.\n"

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: --"):
            flag = message.split()[2].partition("=")[0]
            hint = suggest(flag, self._option_string_actions)
            if hint.endswith("?") and repr(flag) not in hint:
                raise BenchError(f"no flag {flag!r}; {hint}")
        raise BenchError(f"{message} (see `{self.prog} {'--help-all' if self.short_help else '--help'}`)")

    def _operands(self) -> list[argparse.Action]:
        return [action for action in self._actions if not action.option_strings]


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(argparse.ArgumentParser.format_help(parser), end="")
        parser.exit()

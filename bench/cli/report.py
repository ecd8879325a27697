"""`bench report`: a run as a web page, or in another program's format."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import BinaryIO

from bench.cli.display import show_scores
from bench.cli.flags import user_path
from bench.cli.terminal import count, notice, say
from bench.core.errors import InputError
from bench.results import Run, atif, chat, exports, files, integrity, markdown, page
from bench.results.folder import CANDIDATES, PRIVATE, REPORT, SEAL, SEALED, SIGNATURE, TRACES

FORMATS = ("html", "junit", "markdown", "csv", "bundle", "predictions", "messages", "atif")
_WITH_PRIVATE = ("html", "predictions", "atif", "messages")


def add(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("--format", choices=FORMATS, default="html", help="default: html")
    parser.add_argument(
        "--out",
        "--output",
        "-o",
        metavar="FILE",
        help="default: RUN/report.html for html, RUN.tar.gz for bundle, and standard output (-) for the rest; "
        "atif needs a folder",
    )
    parser.add_argument("--agent", metavar="LABEL", help="only this agent's trials; not for html or bundle")
    parser.add_argument(
        "--private",
        action="store_true",
        help="use private/ too: for the page, which is then written there, and for predictions, atif and messages",
    )


def main(args: Namespace) -> int:
    run = Run.open(args.run)
    run.summary = {**run.summary, **run.tally()}  # so that the scores are those of the trials beside them
    _check(run, args)
    problems = integrity.problems(run.folder, integrity.own_key(run.folder), finished=False, page=False)
    if problems:
        notice(f"This run is not as it was written: {problems[0]}")
    elif not run.sealed:
        notice("This run has not ended; the report covers its trials so far.")
    out = _destination(run, args)
    chosen = run.of(args.agent) if args.agent else run
    if out is None:
        _write(chosen, args, problems, sys.stdout.buffer, None)
        return 0
    try:
        if args.format == "atif":
            say(f"Wrote {count(atif.write(chosen, out, args.private), 'file')} in {out}")
            return 0
        with files.replacing(out) as file:
            _write(chosen, args, problems, file, out)
    except OSError as error:
        raise InputError(out, f"cannot be written: {error.strerror}; give another --out") from None
    if args.format == "html" and not run.is_audit:
        show_scores(run, args.private)
    say(f"Wrote {out}")
    return 0


def _check(run: Run, args: Namespace) -> None:
    if args.private and args.format not in _WITH_PRIVATE:
        formats = ", ".join(_WITH_PRIVATE)
        raise InputError("--private", f"is for {formats}; {args.format} never holds anything from private/")
    if args.private and not (run.folder / PRIVATE).is_dir():
        raise InputError("--private", f"this copy of the run has no {PRIVATE}/ folder")
    if args.agent and args.format in ("html", "bundle"):
        raise InputError("--agent", f"{args.format} always holds the whole run")
    if args.format == "atif" and args.out in (None, "-"):
        raise InputError("--format atif", "writes a file for each trial; give a folder with --out DIR")


def _write(run: Run, args: Namespace, problems: list[str], file: BinaryIO, out: Path | None) -> None:
    if args.format == "html":
        own = run.folder / PRIVATE / REPORT if args.private else run.folder / REPORT
        detached = out is None or out.resolve() != own.resolve()
        file.writelines(page.render(run, run.summary, args.private, problems, detached))
    elif args.format == "markdown":
        markdown.write(run, file, problems)
    elif args.format == "messages":
        chat.write(run, file, args.private, notice)
    elif args.format == "predictions":
        exports.write_predictions(run, file, args.private)
    elif args.format == "junit":
        exports.write_junit(run, file)
    elif args.format == "csv":
        exports.write_csv(run, file)
    else:
        exports.write_bundle(run, file)


def _destination(run: Run, args: Namespace) -> Path | None:
    """None is standard output."""
    folder = run.folder.resolve()
    if args.out is None and args.format == "html":
        return run.path(f"{PRIVATE}/{REPORT}") if args.private else run.folder / REPORT
    if args.out is None and args.format == "bundle":
        return folder.with_name(f"{folder.name}.tar.gz")
    if args.out in (None, "-"):
        return None
    out = user_path(args.out).resolve()
    if args.format == "atif":
        if out == folder or (out.exists() and not out.is_dir()):
            raise InputError(f"--out {args.out}", "is a file, or the run itself; give a folder for the trajectories")
    elif out.exists() and not out.is_file():
        raise InputError(f"--out {args.out}", "is not a plain file; give a file's name, or - for standard output")
    if out.is_relative_to(folder):
        top = out.relative_to(folder).parts[0]
        is_page = args.format == "html" and out.suffix == ".html"
        if top in (*SEALED, SEAL, SIGNATURE, TRACES, CANDIDATES) or (top in (PRIVATE, REPORT) and not is_page):
            raise InputError(f"--out {args.out}", "is a part of the run itself; give another name")
        if args.private and top != PRIVATE:
            remedy = f"in {PRIVATE}/" if args.format == "html" else "outside the run"
            raise InputError(f"--out {args.out}", f"would put hidden data in the shared part; write it {remedy}")
    return out

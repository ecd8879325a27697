#!/usr/bin/env python3
"""Run the Markdown suites in evals/suites, and write a page for each in evals/results. See docs/behavioural.md."""

import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent.parent
    if (checkout / "bench" / "cli").is_dir():  # otherwise this is a copy, and bench is installed
        sys.path.insert(0, str(checkout))
    from bench.cli import main

    sys.exit(main(["evals", *sys.argv[1:]]))

"""A run: plan the trials, check all that can be checked, run them side by side, and record each."""

from bench.core.options import RunOptions
from bench.run.execute import dry_run, execute, regrade

__all__ = ["RunOptions", "dry_run", "execute", "regrade"]

"""Runs a plan in isolation. Knows nothing of tasks."""

from bench.core.task import LEVELS
from bench.sandbox.conditions import Conditions
from bench.sandbox.host import Host
from bench.sandbox.launcher.leftovers import remove
from bench.sandbox.plan import FILES, GUEST, HOME, Guest, Mount, Plan, Volume
from bench.sandbox.process import Process, Result
from bench.sandbox.sandbox import Sandbox, View
from bench.sandbox.spec import CONTROLS
from bench.sandbox.users import as_owner, owner

__all__ = [
    "CONTROLS",
    "FILES",
    "GUEST",
    "HOME",
    "LEVELS",
    "Conditions",
    "Guest",
    "Host",
    "Mount",
    "Plan",
    "Process",
    "Result",
    "Sandbox",
    "View",
    "Volume",
    "as_owner",
    "owner",
    "remove",
]

"""Agents. Each is a function that works on one step of a trial, described by an `AgentSpec`."""

from bench.agents.roster import AgentOptions, command, load_agents
from bench.agents.solution import noop, reference
from bench.agents.spec import AgentSpec
from bench.core.options import ModelOptions

__all__ = ["AgentOptions", "AgentSpec", "ModelOptions", "command", "load_agents", "noop", "reference"]

"""From what a program asked the relay for, to what the provider is sent."""

import json
from dataclasses import dataclass

from bench.network import allowlist
from bench.network.dialects import Json
from bench.network.json_values import dig

_TOOL_ITEMS = ("additional_tools", "configuration_update", "tool_search_output")


@dataclass(frozen=True)
class Rules:
    hosted_tools: bool = False  # let everything through, but a change of model
    fields: frozenset[str] = frozenset()  # that the operator vouches for, beyond the allowlist
    tools: bool = True  # False: the model is offered none, as befits a judge


class Refusal(Exception):
    """Its arguments are the target and the problem."""


def screened(api: str, body: Json, rules: Rules, model: str) -> bytes:
    """It is written anew from what was checked, so no second reading can differ. Raises Refusal."""
    if not rules.tools:
        body = {name: value for name, value in body.items() if "tool" not in name and "function" not in name}
        if isinstance(body.get("input"), list):
            body["input"] = [item for item in body["input"] if dig(item, "type") not in _TOOL_ITEMS]
    for name, value in body.items():
        if value is not None and name != "model" and name.casefold() in ("model", *allowlist.NEVER):
            raise Refusal(name, "is not allowed: the model is pinned")
    for objection in () if rules.hosted_tools else allowlist.BY_API[api](body, ""):
        if objection.field not in rules.fields:
            flag = "--allow-hosted-tools and --allow-field" if objection.field else "--allow-hosted-tools"
            raise Refusal(objection.place, f"{objection.problem}; see {flag}")
    if api == "responses" and not rules.hosted_tools:
        body["store"] = False  # the default is true
    if api == "chat" and body.get("stream"):
        options = body.get("stream_options")
        body["stream_options"] = (options if isinstance(options, dict) else {}) | {"include_usage": True}
    return json.dumps(body | {"model": model}).encode()

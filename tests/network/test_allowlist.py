import random
import unittest

from bench.network.allowlist import BY_API

URL = "http://media.test/x"
SEARCH = {"type": "web_search"}
SCHEMA = {"properties": {"url": {"type": "web_search"}, "file_id": {}}}


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


ALLOWED = {
    "chat": {
        "messages": said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}),
        "tools": [{"type": "function", "function": {"name": "fetch", "parameters": SCHEMA}}],
        "stop": None,
    },
    "responses": {
        "input": [
            {"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "x"}]}]},
            *said({"type": "input_text", "text": URL}),
        ],
        "tools": [{"type": "function", "parameters": SCHEMA}, {"type": "tool_search", "execution": "client"}],
    },
    "messages": {
        "messages": said({"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "x"}]}),
        "tools": [{"name": "fetch", "input_schema": SCHEMA, "defer_loading": True}],
    },
}
HOSTED = "web_search_preview mcp file_search code_interpreter image_generation shell tool_search video_read clock"
STATE = "previous_response_id conversation prompt background background_options storage_routing multi_agent store"
REFUSED = {
    "chat": [
        *({name: True} for name in ("web_search_options", "plugins", "data_sources", "store", "models", "Tools")),
        {"tools": [{"type": "openrouter:web_search"}]},
        {"tool_choice": SEARCH},
        {"messages": [{"role": "assistant", "audio": {"id": "a"}}]},
        *({"messages": said({"type": kind, kind: {"url": URL}})} for kind in ("image_url", "video_url", "audio_url")),
        {"messages": said({"type": "image_url", "image_url": URL})},
        {"messages": said({"type": "text", "image_url": {"url": URL}})},
        *({"messages": said({"type": "file", "file": {name: URL}})} for name in ("file_id", "file_data")),
    ],
    "responses": [
        *({"tools": [{"type": kind}]} for kind in HOSTED.split()),
        *({name: True} for name in STATE.split()),
        {"tools": [{"type": "tool_search", "execution": "server"}]},
        {"tools": [{"type": "namespace", "tools": [SEARCH]}]},
        {"tool_choice": SEARCH},
        {"tool_choice": "web_search"},
        {"tool_choice": {"type": "allowed_tools", "tools": [SEARCH]}},
        {"prompt_cache_options": {"comparison_response_id": "r"}},
        *({"input": [{"type": kind, "tools": [SEARCH]}]} for kind in ("additional_tools", "tool_search_output")),
        {"input": [{"type": "configuration_update", "tools": {"replace": [{"definition": SEARCH}]}}]},
        *({"input": [{"type": kind, "id": "i"}]} for kind in (None, "item_reference", "web_search_call", "mcp_call")),
        *({"input": said({"type": "input_file", name: URL})} for name in ("file_url", "file_id", "file_data")),
        {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": URL}]}]},
    ],
    "messages": [
        *(
            {"tools": [{"type": f"{kind}_20250305"}]}
            for kind in ("web_search", "web_fetch", "code_execution", "advisor")
        ),
        *({name: True} for name in ("mcp_servers", "container", "thread", "resumption", "diagnostics", "fallbacks")),
        {"tools": [{"type": "mcp_toolset"}]},
        {"system": [{"type": "tool_addition", "tool": SEARCH}]},
        *({"messages": said({"type": kind})} for kind in ("server_tool_use", "container_upload")),
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"messages": said({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}})},
        {"messages": said({"type": "tool_addition", "tool": {"type": "mcp_toolset_reference"}})},
        *({"messages": said({"type": "document", "source": {"type": kind}})} for kind in ("url", "file")),
        {"messages": said({"type": "tool_result", "content": [{"type": "image", "source": {"type": "url"}}]})},
    ],
}


def of(kind, **rest):
    return {"type": kind, **rest}


def tool(kind, **rest):
    return {"tools": [of(kind, **rest)]}


def item(kind, **rest):
    return {"input": [of(kind, **rest)]}


def block(kind, **rest):
    return {"messages": said(of(kind, **rest))}


def reply(**rest):
    return {"messages": [{"role": "assistant", **rest}]}


INLINE = "data:image/png;base64,AA"
LOCAL = of("local", skills=[{"name": "s", "description": "d", "path": "/s"}])
CONTAINER = of("container_reference", container_id="c")
BASH = of("bash_20250124", name="bash")
CALLS = "function_call custom_tool_call apply_patch_call local_shell_call shell_call computer_call"
OWN = "bash_20250124 text_editor_20250728 memory_20250818 computer_20251124 wait_20261101 custom"
# Each row is an API, a request with a gap, what may fill the gap, and its hosted twin.
TWINS = [
    ("chat", lambda x: reply(extra_content={"google": {x: "a"}}), "thought_signature", "cached_content"),
    ("chat", lambda x: reply(tool_calls=[{"extra_content": {"google": {x: "a"}}}]), "thought_signature", "tools"),
    ("chat", lambda x: reply(tool_calls=[{"function": {x: SCHEMA}}]), "parsed_arguments", "server"),
    ("chat", lambda x: reply(**{x: {"id": "a"}}), "parsed", "audio"),
    ("chat", lambda x: {x: of("enabled")}, "thinking", "moderation"),
    ("chat", lambda x: {"prediction": of("content", content=[x])}, of("text", text="a"), of("file")),
    ("chat", lambda x: {"tool_choice": of("allowed_tools", allowed_tools={"tools": [x]})}, of("function"), SEARCH),
    *(
        ("responses", tool, kind, "shell")
        for kind in ("apply_patch", "local_shell", "computer", "computer_use_preview")
    ),
    *(("responses", lambda x: tool("shell", environment=x), LOCAL, bad) for bad in (CONTAINER, {}, None, "local")),
    ("responses", lambda x: tool("shell", environment=of(x)), "local", "container_auto"),
    ("responses", lambda x: tool("shell", environment=of("local", skills=[x])), {"path": "/s"}, {"skill_id": "s"}),
    ("responses", lambda x: tool("apply_patch", allowed_callers=["direct", x]), "direct", "programmatic"),
    ("responses", lambda x: tool("function", allowed_callers=[x], async_=True), "direct", "programmatic"),
    ("responses", lambda x: tool("video_read", execution=x), "client", "server"),
    ("responses", lambda x: {"tool_choice": of(x)}, "shell", "code_interpreter"),
    ("responses", lambda x: {"tool_choice": of("allowed_tools", **tool("shell", environment=x))}, None, CONTAINER),
    *(
        ("responses", lambda x, kind=kind + end: item(kind, call_id="c", caller=of(x)), "direct", "program")
        for kind in CALLS.split()
        for end in ("", "_output")
    ),
    ("responses", lambda x: item("shell_call", action={"commands": ["ls"]}, environment=x), None, CONTAINER),
    ("responses", lambda x: item("computer_call_output", output=of("computer_screenshot", image_url=x)), INLINE, URL),
    ("responses", lambda x: item("video_read_call", execution="client", **{x: "v"}), "video_id", "file_id"),
    ("responses", lambda x: item("video_read_call_output", output={"frames": [{"image_url": x}]}), INLINE, URL),
    ("responses", lambda x: item("message", content=[of("input_audio", audio_url=x)]), INLINE, URL),
    ("responses", lambda x: item("message", content=[of("input_video_reference", execution=x)]), "client", None),
    ("responses", lambda x: item("message", content=[of("output_text", **{x: [SEARCH]})]), "parsed", "annotations"),
    ("responses", lambda x: item(x, parsed_arguments=SCHEMA), "function_call", "mcp_call"),
    *(
        ("responses", lambda x, way=way: item("configuration_update", tools={"add": [{way: of(x)}]}), "custom", "shell")
        for way in ("definition", "reference")
    ),
    *(
        ("messages", lambda x, kind=kind: tool(kind, allowed_callers=[x]), "direct", "code_execution_20260120")
        for kind in OWN.split()
    ),
    ("messages", tool, "bash_20241022", "bash_20990101"),
    ("messages", lambda x: tool("browser_toolset_20260801", configs={"find": {x: True}}), "enabled", "hosted"),
    ("messages", lambda x: tool("computer_toolset_20260801", configs=x), {"zoom": None}, ["zoom"]),
    ("messages", lambda x: block("tool_result", content=[of(x)]), "browser_state", "web_search_result"),
    ("messages", lambda x: block("text", citations=[of(x)]), "page_location", "web_search_result_location"),
    ("messages", lambda x: block("text", citations=[of("char_location", file_id=x)], parsed_output={}), None, "f"),
    ("messages", lambda x: block("search_result", source=URL, content=[of(x)]), "text", "document"),
    (
        "messages",
        lambda x: block("document", source=of("content", content=[of("image", source=of(x))])),
        "base64",
        "url",
    ),
    (
        "messages",
        lambda x: block("compaction", tool_changes=[of("tool_addition", tool=of("tool_definition", definition=x))]),
        BASH,
        of("code_execution_20250825"),
    ),
    ("messages", lambda x: {"speed": x}, "standard", "fast"),
]


def mutated(value, rng):
    """The same JSON, with one value somewhere replaced by junk."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice([None, 0, "x", [], {}, [[]], {"type": []}, {"type": {}}, [None]])
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = mutated(value[key], rng)
    return copy


class AllowlistTest(unittest.TestCase):
    def test_ordinary_requests_pass_whatever_their_schemas_and_texts_say(self):
        for api, body in ALLOWED.items():
            self.assertEqual(list(BY_API[api](body, "")), [])

    def test_hosted_tools_fetches_and_state_are_refused_wherever_they_are_declared(self):
        for api, bodies in REFUSED.items():
            for body in bodies:
                with self.subTest(body):
                    self.assertTrue(list(BY_API[api](ALLOWED[api] | body, "")))

    def test_what_the_program_runs_or_sends_back_passes_and_its_hosted_twin_does_not(self):
        for api, body, own, hosted in TWINS:
            with self.subTest(body(own), twin=hosted):
                self.assertEqual(list(BY_API[api](body(own), "")), [])
                self.assertTrue(list(BY_API[api](body(hosted), "")))

    def test_an_objection_gives_the_place(self):
        [objection] = BY_API["responses"]({"input": [{"type": "additional_tools", "tools": [SEARCH]}]}, "")
        self.assertEqual((objection.place, objection.problem), ("input[0].tools[0].type", "web_search is not allowed"))

    def test_junk_elsewhere_never_hides_a_hosted_tool(self):
        rng = random.Random(1)
        for _ in range(1000):
            api = rng.choice(list(ALLOWED))
            if isinstance(body := mutated(ALLOWED[api], rng), dict):
                places = [objection.place for objection in BY_API[api](body | {"tools": [SEARCH]}, "")]
                self.assertIn("tools[0].type", places)

"""What an agent program may ask of a provider: to read what the request holds, and to answer.

Nothing here makes a provider search, fetch, run code or keep state. Each field is checked by its position, so a
tool's schema may well have a property called "url". A vendor's tool is named with its version,
because the next version may run at the provider.

The list was checked against the request and reply types of the Python packages openai 3.76.1 and anthropic 2.25.0,
beta Messages included.
"""

from bench.network.shapes import (
    Shape,
    by_name,
    data,
    each,
    fields,
    having,
    inline,
    one_of,
    scalar,
    text_or,
    typed,
    word_or,
)

# These pick another model, or another way to pay, so they are refused even where hosted tools are allowed.
NEVER = ("models", "route", "preset", "fallbacks", "fallback_credit_token", "billing_policy")

_COMMON = "model stream temperature top_p top_k prompt_cache_key prompt_cache_retention "
_TIER = one_of("auto", "default", "flex", "standard_only")
_CACHE = fields("type ttl scope")
_PROMPT_CACHE = fields("mode ttl")
_DIRECT = typed({"direct": fields()})  # any other caller is code that the provider runs
_CALLERS = each(one_of("direct"))
_CHOICES = ("auto", "none", "required")
_THINKING = fields("type budget_tokens display clear_thinking", block_binding=fields("prefix_mismatch_behavior"))

# Chat Completions

_FUNCTION = fields("name description strict", parameters=data)
_CHAT_CACHE = {"cache_control": _CACHE, "prompt_cache_breakpoint": _PROMPT_CACHE}
_CHAT_PARTS = {
    "text": fields("text", **_CHAT_CACHE),
    "refusal": fields("refusal"),
    "image_url": fields(image_url=fields("detail", url=inline), **_CHAT_CACHE),
    "input_audio": fields(input_audio=fields("data", format=one_of("wav", "mp3")), **_CHAT_CACHE),
    "file": fields(file=fields("filename", file_data=inline), **_CHAT_CACHE),
}
_SIGNATURE = fields(google=fields("thought thought_signature"))  # Gemini reads this, so it is not mere data
_CHAT_CALLS = {
    "function": fields("id index", function=fields("name arguments", parsed_arguments=data), extra_content=_SIGNATURE),
    "custom": fields("id index", custom=fields("name input")),
}
_CHAT_MESSAGE = fields(
    "role name refusal tool_call_id reasoning reasoning_content",
    content=text_or(each(typed(_CHAT_PARTS))),
    tool_calls=each(typed(_CHAT_CALLS, "function")),
    function_call=fields("name arguments"),
    cache_control=_CACHE,
    # Clients send these back as they came.
    annotations=one_of([]),
    extra_content=_SIGNATURE,
    parsed=data,
    reasoning_details=data,
    thinking_blocks=data,
    provider_specific_fields=data,
)
_CHAT_TOOLS = {
    "function": fields(function=_FUNCTION, cache_control=_CACHE),
    "custom": fields(custom=fields("name description", format=data)),
}
_CHAT_SUBSET = fields(allowed_tools=fields("mode", tools=each(typed(_CHAT_TOOLS))))
CHAT = fields(
    _COMMON + "max_tokens max_completion_tokens n seed min_p frequency_penalty presence_penalty repetition_penalty "
    "logprobs top_logprobs parallel_tool_calls reasoning_effort verbosity user safety_identifier",
    messages=each(_CHAT_MESSAGE),
    tools=each(typed(_CHAT_TOOLS)),
    tool_choice=word_or(_CHOICES, typed(_CHAT_TOOLS | {"allowed_tools": _CHAT_SUBSET})),
    functions=each(_FUNCTION),
    function_call=word_or(_CHOICES, fields("name")),
    stop=text_or(each(scalar)),
    stream_options=fields("include_usage include_obfuscation"),
    response_format=fields("type", json_schema=data),
    reasoning=fields("effort max_tokens exclude enabled"),
    thinking=_THINKING,
    prediction=typed({"content": fields(content=text_or(each(typed({"text": _CHAT_PARTS["text"]}))))}),
    modalities=each(one_of("text")),
    service_tier=_TIER,
    store=one_of(False),
    usage=fields("include"),
    prompt_cache_options=_PROMPT_CACHE,
    logit_bias=data,
    metadata=data,
    chat_template_kwargs=data,
)

# Responses

_CLIENT_SIDE = one_of("client")
_LOCAL = typed({"local": fields(skills=each(fields("name description path")))})
_DEFINED = "name namespace description defer_loading async async_ "  # model_dump() writes `async` as `async_`
_NAMESPACED = {
    "function": fields(_DEFINED + "strict", parameters=data, output_schema=data, allowed_callers=_CALLERS),
    "custom": fields(_DEFINED, format=data, allowed_callers=_CALLERS),
}
_TOOLS = _NAMESPACED | {
    "namespace": fields("name description", tools=each(typed(_NAMESPACED))),
    "apply_patch": fields(allowed_callers=_CALLERS),
    "local_shell": fields(),
    "computer": fields(),
    "computer_use_preview": fields("display_width display_height environment"),
}
# These can run on either side, so a definition has to say which. A choice only points at a definition.
_EITHER_SIDE = {
    "shell": fields(environment=_LOCAL, allowed_callers=_CALLERS),
    "tool_search": fields("description", execution=_CLIENT_SIDE, parameters=data),
    "video_read": fields(execution=_CLIENT_SIDE),
}
_TOOL = typed(
    _TOOLS
    | {
        "shell": having("environment", _EITHER_SIDE["shell"]),
        "tool_search": having("execution", _EITHER_SIDE["tool_search"]),
        "video_read": having("execution", _EITHER_SIDE["video_read"]),
    }
)
_CHOSEN = _TOOLS | _EITHER_SIDE | {"computer_use": fields()}
# A reference adds a tool too, so it is held to the same rule as a definition.
_TOOL_ENTRIES = each(fields(definition=_TOOL, reference=_TOOL))

_BREAKPOINT = {"prompt_cache_breakpoint": _PROMPT_CACHE}
_PARTS = {
    "input_text": fields("text", **_BREAKPOINT),
    "output_text": fields("text", annotations=one_of([]), logprobs=data, parsed=data),
    "refusal": fields("refusal"),
    "input_image": fields("detail", image_url=inline, **_BREAKPOINT),
    "input_file": fields("filename detail", file_data=inline, **_BREAKPOINT),
    "input_audio": fields(audio_url=inline, format=fields("type sample_rate"), **_BREAKPOINT),
    "input_video_reference": having("execution", fields("video_id", execution=_CLIENT_SIDE, **_BREAKPOINT)),
}
_CONTENT = text_or(each(typed(_PARTS)))
_THOUGHTS = each(fields("type text"))
_TEXT = fields("verbosity", format=data)
_CHECKS = each(fields("id code message"))
_SCREENSHOT = typed(dict.fromkeys(("computer_screenshot", "input_image"), fields("detail", image_url=inline)))
_PRINTED = each(fields("stdout stderr created_by", outcome=fields("type exit_code")))
_CLIP = fields(
    audio=fields("start_seconds", audio_url=inline),
    frames=each(fields("timestamp_seconds", image_url=inline)),
    **_BREAKPOINT,
)


def _call(plain: str = "", /, **nested: Shape) -> Shape:
    """A call of a tool that the program runs, or its output."""
    return fields("id status call_id created_by " + plain, caller=_DIRECT, **nested)


_ITEMS = {
    # An id with no content is a reference to a stored item.
    "message": having("content", fields("id status role phase", content=_CONTENT)),
    "reasoning": fields("id status encrypted_content", summary=_THOUGHTS, content=_THOUGHTS),
    "compaction": fields("id encrypted_content created_by"),
    "function_call": _call("name namespace arguments async async_", parsed_arguments=data),
    "function_call_output": _call("name namespace", output=_CONTENT),
    "custom_tool_call": _call("name namespace input async async_"),
    "custom_tool_call_output": _call("name namespace", output=_CONTENT),
    "apply_patch_call": _call(operation=fields("type path diff")),
    "apply_patch_call_output": _call("output"),
    "local_shell_call": _call(action=data),
    "local_shell_call_output": _call("output"),
    "shell_call": _call(action=fields("timeout_ms max_output_length", commands=each(scalar)), environment=_LOCAL),
    "shell_call_output": _call("max_output_length", output=_PRINTED),
    "computer_call": _call(action=data, actions=data, pending_safety_checks=_CHECKS),
    "computer_call_output": _call(output=_SCREENSHOT, acknowledged_safety_checks=_CHECKS),
    "video_metadata_call": having("execution", _call("video_id", execution=_CLIENT_SIDE)),
    "video_metadata_call_output": _call(
        execution=_CLIENT_SIDE, output=text_or(fields("duration_seconds has_audio width height source_fps"))
    ),
    "video_read_call": having(
        "execution",
        _call(
            "video_id start_seconds end_seconds compression",
            execution=_CLIENT_SIDE,
            modalities=each(scalar),
            frames=fields("fps", crop=fields("x y width height"), size=fields("width height")),
        ),
    ),
    "video_read_call_output": _call(execution=_CLIENT_SIDE, output=text_or(_CLIP)),
    "tool_search_call": having("execution", _call(execution=_CLIENT_SIDE, arguments=data)),
    "tool_search_output": _call(execution=_CLIENT_SIDE, tools=each(_TOOL)),
    "additional_tools": fields("id role", tools=each(_TOOL)),
    "configuration_update": fields(
        "id",
        reasoning=fields("effort"),
        text=_TEXT,
        tools=fields(add=_TOOL_ENTRIES, replace=_TOOL_ENTRIES, remove=each(typed(_CHOSEN))),
    ),
}
RESPONSES = fields(
    _COMMON + "instructions max_output_tokens max_tool_calls parallel_tool_calls top_logprobs truncation user "
    "safety_identifier",
    input=text_or(each(typed(_ITEMS, "message"))),
    tools=each(_TOOL),
    tool_choice=word_or(_CHOICES, typed(_CHOSEN | {"allowed_tools": fields("mode", tools=each(typed(_CHOSEN)))})),
    reasoning=fields("effort summary generate_summary context mode"),
    text=_TEXT,
    image=fields("context_compression"),
    include=each(
        one_of(
            "reasoning.encrypted_content",
            "message.output_text.logprobs",
            "message.input_image.image_url",
            "computer_call_output.output.image_url",
        )
    ),
    stream_options=fields("include_obfuscation"),
    service_tier=_TIER,
    store=one_of(False),
    prompt_cache_options=fields("mode ttl prewarm"),
    background=one_of(False),
    metadata=data,
    client_metadata=data,
)

# Messages

_CITED = "cited_text document_index document_title "
_CITATIONS = {
    "char_location": fields(_CITED + "start_char_index end_char_index"),
    "page_location": fields(_CITED + "start_page_number end_page_number"),
    "content_block_location": fields(_CITED + "start_block_index end_block_index"),
    "search_result_location": fields("cited_text search_result_index source title start_block_index end_block_index"),
}
_SOURCES = dict.fromkeys(("base64", "text"), fields("media_type data"))
_TEXT_BLOCK = {"text": fields("text", cache_control=_CACHE, citations=each(typed(_CITATIONS)), parsed_output=data)}
_TEXT_OR_IMAGE = _TEXT_BLOCK | {
    "image": fields(source=typed(_SOURCES), cache_control=_CACHE, transformations=fields("oversized_image"))
}
_MEDIA = _TEXT_OR_IMAGE | {
    "document": fields(
        "title context",
        source=typed(_SOURCES | {"content": fields(content=text_or(each(typed(_TEXT_OR_IMAGE))))}),
        cache_control=_CACHE,
        citations=fields("enabled"),
    ),
    # The program did this search. The source is a label for citations, and is not fetched.
    "search_result": fields(
        "source title", content=each(typed(_TEXT_BLOCK)), cache_control=_CACHE, citations=fields("enabled")
    ),
    "tool_reference": fields("tool_name", cache_control=_CACHE),
}
# The program's own browser is at these URLs, and the provider only writes them out for the model.
_BROWSER_STATE = fields(
    tabs=each(fields("tab_id title url active")),
    state_changes=each(fields("type tab_id download_id url path size_bytes error")),
    cache_control=_CACHE,
)


def _own(plain: str = "", /, **nested: Shape) -> Shape:
    """The definition of a tool that the program runs."""
    shared = {"input_examples": data, "cache_control": _CACHE, "allowed_callers": _CALLERS}
    return fields("name strict defer_loading " + plain, **shared, **nested)


_OWN_TOOL = typed(
    {
        "custom": _own("description eager_input_streaming", input_schema=data),
        **dict.fromkeys(("bash_20241022", "bash_20250124", "memory_20250818"), _own()),
        **dict.fromkeys(("text_editor_20241022", "text_editor_20250124", "text_editor_20250429"), _own()),
        "text_editor_20250728": _own("max_characters"),
        **dict.fromkeys(
            ("computer_20241022", "computer_20250124", "computer_20251124"),
            _own("display_width_px display_height_px display_number enable_zoom"),
        ),
        **dict.fromkeys(
            ("computer_toolset_20260801", "browser_toolset_20260801"),
            fields(configs=by_name(fields("enabled defer_loading")), cache_control=_CACHE),
        ),
        "wait_20261101": _own("max_wait_seconds"),
    },
    "custom",
)
_TOOL_CHANGE = fields(
    tool=typed({"tool_reference": fields("name"), "tool_definition": fields(definition=_OWN_TOOL)}),
    cache_control=_CACHE,
)
_TOOL_CHANGES = {"tool_addition": _TOOL_CHANGE, "tool_removal": _TOOL_CHANGE}
_BLOCKS = {
    **_MEDIA,
    **_TOOL_CHANGES,
    "thinking": fields("thinking signature"),
    "redacted_thinking": fields("data"),
    "compaction": fields(
        "content encrypted_content signature", tool_changes=each(typed(_TOOL_CHANGES)), cache_control=_CACHE
    ),
    "tool_use": fields("id name toolset_name", input=data, cache_control=_CACHE, caller=_DIRECT),
    "tool_result": fields(
        "tool_use_id toolset_name is_error status",
        content=text_or(each(typed(_MEDIA | {"browser_state": _BROWSER_STATE}))),
        cache_control=_CACHE,
    ),
}
_EDIT = fields(keep=data, trigger=data, clear_at_least=data, clear_tool_inputs=data, exclude_tools=data)
MESSAGES = fields(
    _COMMON + "max_tokens server_timeout_minutes",
    system=text_or(each(typed(_TEXT_BLOCK))),
    messages=each(fields("role clear_at", content=text_or(each(typed(_BLOCKS))), output_config=fields("effort"))),
    tools=each(_OWN_TOOL),
    tool_choice=fields("type name disable_parallel_tool_use"),
    thinking=_THINKING,
    # Compaction is left out: the provider reports its tokens apart from those that the budget counts.
    context_management=fields(
        edits=each(typed(dict.fromkeys(("clear_thinking_20251015", "clear_tool_uses_20250919"), _EDIT)))
    ),
    output_config=fields("effort", format=data, task_budget=fields("type total remaining")),
    speed=one_of("standard"),
    stop_sequences=each(scalar),
    metadata=fields("user_id"),
    cache_control=_CACHE,
    service_tier=_TIER,
)

BY_API: dict[str, Shape] = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}

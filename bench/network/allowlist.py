"""What an agent program may ask of a provider: to read what the request holds, and to answer.

Nothing here makes a provider search, fetch, run code or keep state. Each field is checked by its position, so a
tool's schema may well have a property called "url".
"""

from bench.network.shapes import Shape, data, each, fields, having, inline, one_of, scalar, text_or, typed, word_or

# These pick another model, or another way to pay, so they are refused even where hosted tools are allowed.
NEVER = ("models", "route", "preset", "fallbacks", "fallback_credit_token", "billing_policy")

_COMMON = "model stream temperature top_p top_k prompt_cache_key prompt_cache_retention "
_TIER = one_of("auto", "default", "flex", "standard_only")
_CACHE = fields("type ttl scope")
_PROMPT_CACHE = fields("mode ttl")
_DIRECT = typed({"direct": fields()})  # any other caller is code that the provider runs
_CHOICES = ("auto", "none", "required")
_FUNCTION = fields("name description strict", parameters=data)

_CHAT_PARTS = {
    "text": fields("text", cache_control=_CACHE),
    "refusal": fields("refusal"),
    "image_url": fields(image_url=fields("detail", url=inline)),
    "input_audio": fields(input_audio=fields("data", format=one_of("wav", "mp3"))),
    "file": fields(file=fields("filename", file_data=inline)),
}
_CHAT_CALLS = {
    "function": fields("id index", function=fields("name arguments"), extra_content=data),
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
    reasoning_details=data,
    thinking_blocks=data,
    provider_specific_fields=data,
)
_CHAT_TOOL = typed(
    {
        "function": fields(function=_FUNCTION, cache_control=_CACHE),
        "custom": fields(custom=fields("name description", format=data)),
    }
)
CHAT = fields(
    _COMMON + "max_tokens max_completion_tokens n seed min_p frequency_penalty presence_penalty repetition_penalty "
    "logprobs top_logprobs parallel_tool_calls reasoning_effort verbosity user safety_identifier",
    messages=each(_CHAT_MESSAGE),
    tools=each(_CHAT_TOOL),
    tool_choice=word_or(_CHOICES, _CHAT_TOOL),
    functions=each(_FUNCTION),
    function_call=word_or(_CHOICES, fields("name")),
    stop=text_or(each(scalar)),
    stream_options=fields("include_usage include_obfuscation"),
    response_format=fields("type", json_schema=data),
    reasoning=fields("effort max_tokens exclude enabled"),
    modalities=each(one_of("text")),
    service_tier=_TIER,
    store=one_of(False),
    usage=fields("include"),
    prompt_cache_options=_PROMPT_CACHE,
    logit_bias=data,
    metadata=data,
    chat_template_kwargs=data,
)

_CLIENT_SIDE = one_of("client")
_NAMESPACED = {
    "function": fields("name description strict defer_loading", parameters=data, output_schema=data),
    "custom": fields("name description defer_loading", format=data),
}
_TOOL = typed(
    _NAMESPACED
    | {
        "namespace": fields("name description", tools=each(typed(_NAMESPACED))),
        "tool_search": having("execution", fields("description", execution=_CLIENT_SIDE, parameters=data)),
    }
)
_PARTS = {
    "input_text": fields("text", prompt_cache_breakpoint=_PROMPT_CACHE),
    "output_text": fields("text", annotations=one_of([]), logprobs=data),
    "refusal": fields("refusal"),
    "input_image": fields("detail", image_url=inline),
    "input_file": fields("filename detail", file_data=inline),
}
_CONTENT = text_or(each(typed(_PARTS)))
_THOUGHTS = each(fields("type text"))
_OUTPUT = fields("id status call_id name namespace", output=_CONTENT)
_ITEMS = {
    # An id with no content is a reference to a stored item.
    "message": having("content", fields("id status role phase", content=_CONTENT)),
    "reasoning": fields("id status encrypted_content", summary=_THOUGHTS, content=_THOUGHTS),
    "compaction": fields("id encrypted_content"),
    "function_call": fields("id status call_id name namespace arguments", caller=_DIRECT),
    "function_call_output": _OUTPUT,
    "custom_tool_call": fields("id status call_id name namespace input", caller=_DIRECT),
    "custom_tool_call_output": _OUTPUT,
    "tool_search_call": having("execution", fields("id status call_id", execution=_CLIENT_SIDE, arguments=data)),
    "tool_search_output": fields("id status call_id", execution=_CLIENT_SIDE, tools=each(_TOOL)),
    "additional_tools": fields("id role", tools=each(_TOOL)),
}
RESPONSES = fields(
    _COMMON + "instructions max_output_tokens parallel_tool_calls top_logprobs truncation user safety_identifier",
    input=text_or(each(typed(_ITEMS, "message"))),
    tools=each(_TOOL),
    tool_choice=word_or(_CHOICES, typed(_NAMESPACED)),
    reasoning=fields("effort summary context mode"),
    text=fields("verbosity", format=data),
    include=each(one_of("reasoning.encrypted_content", "message.output_text.logprobs")),
    stream_options=fields("include_obfuscation"),
    service_tier=_TIER,
    store=one_of(False),
    prompt_cache_options=_PROMPT_CACHE,
    background=one_of(False),
    metadata=data,
    client_metadata=data,
)

_SOURCE = typed(dict.fromkeys(("base64", "text"), fields("media_type data")))
_MEDIA = {
    "text": fields("text", cache_control=_CACHE, citations=one_of([])),
    "image": fields(source=_SOURCE, cache_control=_CACHE),
    "document": fields("title context", source=_SOURCE, cache_control=_CACHE, citations=fields("enabled")),
    "tool_reference": fields("tool_name", cache_control=_CACHE),
}
_OWN_FIELDS = fields(
    "name description strict defer_loading eager_input_streaming",
    input_schema=data,
    input_examples=data,
    cache_control=_CACHE,
)
_OWN_TOOL = typed({"custom": _OWN_FIELDS}, "custom")
_TOOL_CHANGE = fields(
    tool=typed({"tool_reference": fields("name"), "tool_definition": fields(definition=_OWN_TOOL)}),
    cache_control=_CACHE,
)
_BLOCKS = _MEDIA | {
    "tool_addition": _TOOL_CHANGE,
    "tool_removal": _TOOL_CHANGE,
    "thinking": fields("thinking signature"),
    "redacted_thinking": fields("data"),
    "tool_use": fields("id name", input=data, cache_control=_CACHE, caller=_DIRECT),
    "tool_result": fields("tool_use_id is_error", content=text_or(each(typed(_MEDIA))), cache_control=_CACHE),
}
_EDIT = fields(keep=data, trigger=data, clear_at_least=data, clear_tool_inputs=data, exclude_tools=data)
MESSAGES = fields(
    _COMMON + "max_tokens",
    system=text_or(each(typed({"text": _MEDIA["text"]}))),
    messages=each(fields("role", content=text_or(each(typed(_BLOCKS))), output_config=fields("effort"))),
    tools=each(_OWN_TOOL),
    tool_choice=fields("type name disable_parallel_tool_use"),
    thinking=fields("type budget_tokens display"),
    context_management=fields(
        edits=each(typed(dict.fromkeys(("clear_thinking_20251015", "clear_tool_uses_20250919"), _EDIT)))
    ),
    output_config=fields("effort", format=data),
    stop_sequences=each(scalar),
    metadata=fields("user_id"),
    cache_control=_CACHE,
    service_tier=_TIER,
)

BY_API: dict[str, Shape] = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}

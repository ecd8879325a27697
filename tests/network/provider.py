"""A scripted model provider on loopback. It speaks Chat Completions, Responses and Messages, whole or streamed.

    with Provider(Run("ls"), "Done.") as provider:     # then give provider.url as the base URL
        ...
    provider.requests                                  # each has .path, .headers and .body

A script is a list of turns, used up in order with the last one repeated, or one function from a request to a turn.
A turn is a string (the model's text), Run, Call or Raw. The known-good request is answered without using a turn.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Run:
    """A shell command, through whichever tool the request offers for that."""

    command: str


@dataclass
class Call:
    name: str
    arguments: str
    custom: bool = False


@dataclass
class Raw:
    """`body` is JSON, bytes, or a generator of bytes, each sent at once. Status 0 hangs up without a word."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def api(self):
        return {"completions": "chat"}.get(last := self.path.partition("?")[0].rpartition("/")[2], last)

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def results(self):
        """How many tool results the conversation holds: a script's place in it, whatever runs in parallel."""
        return sum(self.text.count(mark) for mark in ('"role": "tool"', '_call_output"', '"type": "tool_result"'))


def error(status, message, headers=None, **more):
    return Raw(status, {"error": {"message": message, **more}}, headers or {})


def message(finish="stop", **fields):
    return Raw(200, {"choices": [{"message": fields, "finish_reason": finish}]})


def events(*values):
    """Server-sent events, as pieces for a Raw body."""
    for value in values:
        name = f"event: {value['type']}\n" if isinstance(value, dict) and "type" in value else ""
        yield f"{name}data: {value if isinstance(value, str) else json.dumps(value)}\n\n".encode()


def streamed(pieces):
    return Raw(200, pieces, {"Content-Type": "text/event-stream"})


class Provider:
    def __init__(self, *script, key=None, scripted_check=False, tls=None):
        self.down = None  # while this is a Raw, every request gets it, the check included
        self.requests, self.checks = [], []
        self._script, self._key, self._scripted_check = list(script), key, scripted_check
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        check = '"Say OK."' in request.text and not self._scripted_check
        (self.checks if check else self.requests).append(request)
        if self.down:
            return self.down
        given = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._key and given != self._key:
            return error(401, f"Incorrect API key provided: {given}")
        turn = "OK" if check else self._script.pop(0) if len(self._script) > 1 else self._script[0]
        turn = turn(request) if callable(turn) else turn
        if isinstance(turn, Raw):
            return turn
        turn = _shell_call(turn.command, request) if isinstance(turn, Run) else turn
        whole, parts = {"chat": _chat, "responses": _responses, "messages": _messages}[request.api](turn, request)
        return streamed(events(*parts)) if request.body.get("stream") else Raw(200, whole)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        raw = self.server.answer(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if not raw.status:
            return
        content = json.dumps(raw.body).encode() if isinstance(raw.body, dict) else raw.body
        length = {"Content-Length": len(content)} if isinstance(content, bytes) else {}
        self.send_response(raw.status)
        for name, value in ({"Content-Type": "application/json"} | length | raw.headers).items():
            self.send_header(name, str(value))
        with suppress(OSError):
            self.end_headers()
            for piece in [content] if isinstance(content, bytes) else content:
                self.wfile.write(piece)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def _shell_call(command, request):
    if '"type": "custom", "name": "exec"' in request.text:  # Codex, for its newest models
        return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))", custom=True)
    for name, key in (("exec_command", "cmd"), ("Bash", "command"), ("bash", "command")):
        if f'"name": "{name}"' in request.text:
            return Call(name, json.dumps({key: command}))
    return f"```bash\n{command}\n```"


def _chat(turn, request):
    message, finish = {"role": "assistant", "content": turn}, "stop"
    if isinstance(turn, Call):
        function = {"name": turn.name, "arguments": turn.arguments}
        call = {"index": 0, "id": f"call_{request.results}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    base = {"id": "chat_1", "object": "chat.completion", "created": 1, "model": request.body["model"]}
    parts = [base | {"choices": [{"index": 0, "delta": message, "finish_reason": finish}]}]
    if request.body.get("stream_options", {}).get("include_usage"):
        parts.append(base | {"choices": [], "usage": usage})
    whole = base | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    return whole, [*parts, "[DONE]"]


def _responses(turn, request):
    item = {"id": f"item_{request.results}", "status": "completed"}
    if isinstance(turn, Call):
        kind, key = ("custom_tool_call", "input") if turn.custom else ("function_call", "arguments")
        item |= {"type": kind, "call_id": f"call_{request.results}", "name": turn.name, key: turn.arguments}
    else:
        item |= {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    whole = {"id": "resp_1", "object": "response", "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _messages(turn, request):
    if isinstance(turn, Call):
        empty = {"type": "tool_use", "id": f"toolu_{request.results}", "name": turn.name, "input": {}}
        block, stop = empty | {"input": json.loads(turn.arguments)}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": turn.arguments}
    else:
        empty, block, stop = {"type": "text", "text": ""}, {"type": "text", "text": turn}, "end_turn"
        delta = {"type": "text_delta", "text": turn}
    base = {"id": f"msg_{request.results}", "type": "message", "role": "assistant", "model": request.body["model"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return base | {"content": [block], "stop_reason": stop, "usage": usage}, [
        {"type": "message_start", "message": base | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]

"""A stub model that responds to each prompt with one shell command, and to its output with a fixed text.

It implements the three streaming APIs that the providers use. Each response costs 100 + 20 tokens.
"""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHELL_TOOLS = {
    "bash", "exec", "exec_command", "execute_shell_command", "run_shell_command", "run_terminal_command",
    "shell", "shell_command", "terminal", "Execute",
}  # fmt: skip


class ModelStub(ThreadingHTTPServer):
    def __init__(self, command, text):
        super().__init__(("127.0.0.1", 0), Handler)
        self.command, self.text = command, text
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.authorizations = []
        self.on_request = lambda: None
        self.error_response = None
        """If set, the (status, error object) to return instead of a completion."""

    def build_tool_call(self, request):
        """Return the shell tool's name and arguments, or None if the response should be the text."""
        history = [
            item for item in request.get("messages") or request["input"] if item.get("role") != "system"
        ]
        last_message = json.dumps(history[-1])
        if any(
            marker in last_message for marker in ('"tool_result"', '"function_call_output"', '"role": "tool"')
        ):
            return None
        for tool in (entry.get("function", entry) for entry in request.get("tools") or ()):
            if {tool.get("name"), tool.get("name", "").lower()} & SHELL_TOOLS:
                schema = tool.get("parameters") or tool["input_schema"]
                arguments = {"cmd" if "cmd" in schema["properties"] else "command": self.command}
                for name in set(schema.get("required", ())) - set(arguments):
                    arguments[name] = (
                        "Run the step" if schema["properties"][name]["type"] == "string" else False
                    )
                return tool["name"], json.dumps(arguments)
        return None

    def handle_error(self, request, client_address):
        """Ignore errors: a cancelled agent disconnects during a response."""


@contextlib.contextmanager
def serve_stub(command, text):
    with ModelStub(command, text) as stub:
        threading.Thread(target=stub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield stub
        finally:
            stub.shutdown()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        build_events = EVENT_BUILDERS.get(self.path.partition("?")[0].rpartition("/")[2])
        status, error = (
            self.server.error_response or (200, None) if build_events else (404, {"message": "No such route"})
        )
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if error else "text/event-stream")
        self.send_header("X-Should-Retry", "false")
        self.end_headers()
        if error:
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
            return
        self.server.requests.append(request)
        self.server.authorizations.append(self.headers["Authorization"])
        self.server.on_request()
        for event in build_events(
            uuid.uuid4().hex, request["model"], self.server.build_tool_call(request), self.server.text
        ):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if build_events is build_chat_completions_events:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def build_messages_events(response_id, model, call, text):
    message = {
        "id": f"msg_{response_id}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    if call:
        block = {"type": "tool_use", "id": f"toolu_{response_id}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call[1]}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    stop_delta = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop_delta, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def build_responses_events(response_id, model, call, text):
    if call:
        item = {
            "type": "function_call",
            "call_id": f"call_{response_id}",
            "name": call[0],
            "arguments": call[1],
        }
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    response = {"id": f"resp_{response_id}", "model": model}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return [
        {"type": "response.created", "response": response},
        {
            "type": "response.output_item.done",
            "output_index": 0,
            "item": item | {"id": f"item_{response_id}"},
        },
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def build_chat_completions_events(response_id, model, call, text):
    delta = {"content": text}
    if call:
        function = {"name": call[0], "arguments": call[1]}
        delta = {
            "tool_calls": [
                {"index": 0, "id": f"call_{response_id}", "type": "function", "function": function}
            ]
        }
    chunk = {"id": f"chatcmpl-{response_id}", "object": "chat.completion.chunk", "created": 0, "model": model}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
        chunk
        | {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}},
    ]


EVENT_BUILDERS = {
    "messages": build_messages_events,
    "responses": build_responses_events,
    "completions": build_chat_completions_events,
}

"""The model APIs of Claude Code and Codex on loopback. They record each request, and answer from a script."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ToolCall:
    name: str
    arguments: dict
    namespace: str | None = None
    # What the reply claims to have cost, by which Codex decides to compact.
    tokens: int = 10


class MockModels(ThreadingHTTPServer):
    """As the clients' proxy too, it refuses whatever they would send elsewhere."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.answer = [], [], "Okay."
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        stream = {"/v1/messages": _anthropic, "/v1/responses": _openai}.get(self.path.partition("?")[0])
        if stream is None:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        call = self.server.script.pop(0) if self.server.script and request.get("tools") else None
        events = stream(call, self.server.answer, f"id{len(self.server.requests)}_{id(request)}")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode())

    def log_message(self, *arguments):
        pass


def _anthropic(call, answer, id):
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {
        "id": f"msg_{id}",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [],
        "usage": usage,
    }
    if call:
        name = f"{call.namespace}__{call.name}" if call.namespace else call.name
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(call, answer, id):
    if call:
        item = {"type": "function_call", "call_id": id, "name": call.name, "arguments": json.dumps(call.arguments)}
        item |= {"namespace": call.namespace.replace("-", "_")} if call.namespace else {}
    else:
        item = {"type": "message", "role": "assistant", "id": id, "content": [{"type": "output_text", "text": answer}]}
    tokens = call.tokens if call else 10
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]

"""What the mocks of Telegram and Twilio share: a server, and a clock that a test can move on."""

import json
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Clock:
    """The real time, and as much more as the test has skipped. Any thread may read it."""

    def __init__(self):
        self._skipped = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self._skipped

    def advance(self, **delta):
        self._skipped += timedelta(**delta)


class Loopback:
    """`answer(request, body)` gives a status, JSON or bytes, and perhaps headers."""

    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, content, *headers = answer(self, self.rfile.read(int(self.headers["content-length"] or 0)))
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def utf16(text):
    return text.encode("utf-16-le")

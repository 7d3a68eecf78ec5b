"""The Bot API on loopback, with its documented limits. `rejected` lists the requests that broke one."""

import json
import math
import threading
from email.parser import BytesParser
from email.policy import HTTP
from itertools import count
from urllib.parse import parse_qsl, unquote

from tests.agent.channels.chat.loopback import Loopback, utf16

BOT = 700100
TOKEN = f"{BOT}:dummy-Token_of-the-mock-0123456789abc"
OWNER, STRANGER, GROUP = 42, 666, -1001
_STYLES = {"bold", "italic", "strikethrough", "code", "pre"}


class Refusal(Exception):
    pass


class MockTelegram(Loopback):
    """`faults[method]` lists replies to give first. `before[method]` is called when such a request comes."""

    def __init__(self, clock):
        self.clock, self.updates, self.sent, self.calls, self.rejected = clock, [], [], [], []
        self.files, self.faults, self.before = {}, {}, {}
        self._numbers, self._last, self._news, self._polls = count(71), {}, threading.Condition(), 0
        super().__init__(self._answer)

    def write(self, text=None, *, chat=OWNER, sender=None, **fields):
        number = next(self._numbers)
        message = _message(number, chat, sender or chat) | ({"text": text} if text else {}) | fields
        return self.serve({"update_id": number, "message": message})

    def attach(self, name, content, **fields):
        self.files[id := f"file{len(self.files)}"] = content
        return self.write(document={"file_id": id, "file_unique_id": id, "file_name": name}, **fields)

    def press(self, message, label, *, sender=OWNER, chat=None):
        (data,) = [each["callback_data"] for each in message["buttons"] if each["text"] == label]
        number, under = next(self._numbers), _message(message["message_id"], chat or int(message["chat_id"]), BOT)
        query = {"id": str(number), "from": _user(sender), "chat_instance": "1", "data": data, "message": under}
        self.serve({"update_id": number, "callback_query": query})

    def serve(self, update):
        with self._news:
            self.updates.append(update)
            self._news.notify_all()
        return update

    def texts(self, chat=OWNER):
        return [each["text"] for each in self.sent if "text" in each and each["chat_id"] == str(chat)]

    def asked(self, method):
        return [fields for name, fields in self.calls if name == method]

    def close(self):
        with self._news:
            self._polls += 1
            self._news.notify_all()
        super().close()

    def _answer(self, request, body):
        path = unquote(request.path)
        if path.startswith(f"/file/bot{TOKEN}/documents/"):
            return 200, self.files[path.rpartition("/")[2]]
        if not path.startswith(f"/bot{TOKEN}/"):
            return failure(401, "Unauthorized")
        method, fields = path.rpartition("/")[2], _fields(request.headers["content-type"], body)
        self.calls.append((method, fields))
        self.before.get(method, lambda: None)()
        if self.faults.get(method):
            return self.faults[method].pop(0)
        try:
            return 200, {"ok": True, "result": getattr(self, f"_{method}")(fields)}
        except Refusal as refusal:
            if refusal.args[0] != 409:
                self.rejected.append(refusal.args[1])
            return failure(*refusal.args)

    def _getMe(self, fields):
        return _user(BOT) | {"username": "mock_bot"}

    def _getUpdates(self, fields):
        with self._news:
            mine = self._polls = self._polls + 1
            self._news.notify_all()
            self.updates[:] = [each for each in self.updates if each["update_id"] >= int(fields.get("offset", 0))]
            self._news.wait_for(lambda: self.updates or self._polls != mine, int(fields.get("timeout", 0)))
            _require(self._polls == mine, "Conflict: terminated by other getUpdates request", 409)
            return self.updates[:100]

    def _sendMessage(self, fields):
        text, length = fields.get("text", ""), len(utf16(fields.get("text", ""))) // 2
        _require(text.strip(), "Bad Request: message text is empty")
        _require(length <= 4096, "Bad Request: message is too long")
        _require("parse_mode" not in fields, "Bad Request: can't parse entities")
        styled = []
        for entity in json.loads(fields.get("entities", "[]")):
            start, end = entity["offset"], entity["offset"] + entity["length"]
            _require(entity["type"] in _STYLES and 0 <= start < end <= length, "Bad Request: can't parse entities")
            styled.append((entity["type"], utf16(text)[2 * start : 2 * end].decode("utf-16-le")))
        (buttons,) = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [[]])
        _require(all(len(each["callback_data"].encode()) <= 64 for each in buttons), "Bad Request: BUTTON_DATA_INVALID")
        return self._accept(fields | {"styled": styled, "buttons": buttons})

    def _sendDocument(self, fields):
        _require(fields["document"][1], "Bad Request: file must be non-empty")
        _require(len(fields["document"][1]) <= 50_000_000, "Request Entity Too Large", 413)
        return self._accept(fields)

    def _getFile(self, fields):
        id = fields["file_id"]
        _require(len(self.files[id]) <= 20 * 2**20, "Bad Request: file is too big")
        return {"file_id": id, "file_unique_id": id, "file_path": f"documents/{id}"}

    def _sendChatAction(self, fields):
        return True

    _answerCallbackQuery = _editMessageReplyMarkup = _sendChatAction

    def _accept(self, fields):
        chat, now = int(fields["chat_id"]), self.clock().timestamp()
        if (early := self._last.get(chat, 0) + (3 if chat < 0 else 1) - now) > 0:
            raise Refusal(429, "Too Many Requests", math.ceil(early))
        self._last[chat], number = now, len(self.sent) + 1000
        self.sent.append(fields | {"message_id": number, "at": now})
        return _message(number, chat, BOT)


def failure(status, description, retry_after=None):
    wait = {"parameters": {"retry_after": retry_after}} if retry_after else {}
    return status, {"ok": False, "error_code": status, "description": description, **wait}


def _require(condition, description, status=400):
    if not condition:
        raise Refusal(status, description)


def _user(id):
    return {"id": id, "is_bot": id == BOT, "first_name": "Test"}


def _message(number, chat, sender):
    kind = "group" if chat < 0 else "private"
    return {"message_id": number, "date": 1_800_000_000, "chat": {"id": chat, "type": kind}, "from": _user(sender)}


def _fields(kind, body):
    if not (kind or "").startswith("multipart/"):
        return dict(parse_qsl(body.decode()))
    found = {}
    for part in BytesParser(policy=HTTP).parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).iter_parts():
        content, file = part.get_payload(decode=True), part.get_filename()
        found[part.get_param("name", header="content-disposition")] = (file, content) if file else content.decode()
    return found

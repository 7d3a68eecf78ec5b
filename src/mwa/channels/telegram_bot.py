"""Telegram's Bot API, for threads. The token is part of every address, so no error or log line leaves with it.

Updates are claimed as they are fetched. Only the next request tells Telegram that they arrived.
"""

import logging
import mimetypes
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal
from telegram import (
    Bot,
    CallbackQuery,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    Message,
    MessageEntity,
    Update,
    error,
)
from telegram.constants import ChatAction, FileSizeLimit, MessageLimit
from telegram.request import HTTPXRequest

from mwa.channels import (
    TELEGRAM_TOKEN,
    TOO_LARGE,
    Attachment,
    Incoming,
    MessageQueue,
    Outgoing,
    Refused,
    Transport,
    Unavailable,
)
from mwa.channels.markup import Styled, units, verbatim
from mwa.config import HIDDEN
from mwa.errors import AwmError, ConfigError
from mwa.formatting import valid_text
from mwa.runs.folders import open_output

Result = TypeVar("Result")

_POLL_SECONDS = 30
_CALL_SECONDS = 10
_FILE_SECONDS = 120
_LOGGERS = ("httpx", "telegram.Bot", "telegram.request.BaseRequest")
log = logging.getLogger(__name__)

_TOLD_AGAIN = timedelta(minutes=1)
_MOST_STRANGERS = 20


class BotTransport(Transport):
    longest = int(MessageLimit.MAX_TEXT_LENGTH)
    largest_file = int(FileSizeLimit.FILESIZE_UPLOAD)
    has_buttons = True

    def __init__(self, token: str, address: str) -> None:
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_without_tokens)
        self.id, address = token.partition(":")[0], address.rstrip("/")
        self._request = HTTPXRequest(
            read_timeout=_CALL_SECONDS,
            write_timeout=_CALL_SECONDS,
            connect_timeout=_CALL_SECONDS,
            media_write_timeout=_FILE_SECONDS,
        )
        self._bot = Bot(token, f"{address}/bot", f"{address}/file/bot", self._request, self._request)
        self._interrupted = Future[Any]()
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())

    def identify(self) -> str:
        return f"Connected as @{self._call(self._bot.get_me).username}."

    def updates(self, offset: int | None, *, waits: bool) -> Sequence[Update]:
        """Asking with an offset tells Telegram to forget all that came before it."""
        timeout, kinds = timedelta(seconds=_POLL_SECONDS * waits), [Update.MESSAGE, Update.CALLBACK_QUERY]
        return self._call(lambda: self._bot.get_updates(offset, timeout=timeout, allowed_updates=kinds), is_long=True)

    def send(self, outgoing: Outgoing) -> None:
        if outgoing.file:
            return self._upload(outgoing.chat, outgoing.file)
        try:
            return self._write(outgoing, outgoing.body)
        except Refused:
            if not outgoing.body.spans:
                raise
        return self._write(outgoing, Styled(outgoing.body.text))

    def fetch(self, attachment: Attachment) -> bytes:
        async def download() -> bytes:
            file = await self._bot.get_file(attachment.source)
            # The library would read any other path from this machine's disk.
            if not (file.file_path or "").startswith(self._bot.base_file_url):
                raise Refused("Telegram gave no address for it.")
            return bytes(await file.download_as_bytearray(read_timeout=_FILE_SECONDS))

        try:
            return self._call(download, is_long=True)
        except Refused as refusal:
            raise (Refused(TOO_LARGE) if "too big" in str(refusal) else refusal) from None

    def acknowledge(self, press: CallbackQuery, refusal: str | None) -> None:
        """Ends the button's spinner, and takes away buttons that have been used. Failing at that harms nothing."""
        with suppress(AwmError):
            self._call(lambda: press.answer(refusal, show_alert=bool(refusal)))
            if refusal is None and (message := press.message):
                self._call(lambda: self._bot.edit_message_reply_markup(message.chat.id, message.message_id))

    def gap(self, chat: str) -> float:
        """A group, whose id is negative, takes 20 messages a minute."""
        return 3 if chat.startswith("-") else 1

    def show_typing(self, chat: str) -> None:
        self._call(lambda: self._bot.send_chat_action(chat, ChatAction.TYPING), is_long=True)

    def interrupt(self) -> None:
        self._interrupted.set_result(None)

    def close(self) -> None:
        with self._stack:
            self._portal.call(self._request.shutdown)

    def _write(self, outgoing: Outgoing, body: Styled) -> None:
        text = body.text
        entities = [
            MessageEntity(span.style, units(text[: span.start]), units(text[span.start : span.end]))
            for span in sorted(body.spans, key=lambda span: (span.start, -span.end))
        ]
        choices = [InlineKeyboardButton(verb, callback_data=f"{verb} {outgoing.code}") for verb in ("Approve", "Deny")]
        buttons = InlineKeyboardMarkup([choices]) if outgoing.code else None
        # For a preview, Telegram would fetch whatever address a model had written.
        self._call(
            lambda: self._bot.send_message(
                outgoing.chat, text, entities=entities, reply_markup=buttons, disable_web_page_preview=True
            )
        )

    def _upload(self, chat: str, path: Path) -> None:
        try:
            with open_output(path) as file:
                content = file.read(self.largest_file + 1)
        except OSError as problem:
            raise Refused(f"{problem.strerror}.") from None
        self._call(
            lambda: self._bot.send_document(chat, content, filename=path.name, read_timeout=_FILE_SECONDS), is_long=True
        )

    def _call(self, request: Callable[[], Awaitable[Result]], *, is_long: bool = False) -> Result:
        future = self._portal.start_task_soon(request)
        if is_long and future not in wait([future, self._interrupted], return_when=FIRST_COMPLETED).done:
            future.cancel()
            raise Unavailable("mwa is stopping.", 1)
        try:
            return future.result()
        except error.TelegramError as problem:
            translated = _translated(problem)
        # Raised out here, it keeps no link to the original.
        raise translated


def _translated(problem: error.TelegramError) -> AwmError:
    words = " ".join(TELEGRAM_TOKEN.sub(HIDDEN, problem.message).split())[:200].rstrip(".")
    if isinstance(problem, error.RetryAfter):
        rest = problem.retry_after
        return Unavailable("Telegram asks for a pause.", rest.total_seconds() if isinstance(rest, timedelta) else rest)
    if isinstance(problem, error.InvalidToken):
        return ConfigError("Telegram does not accept the bot's token. Copy it again from @BotFather.")
    if isinstance(problem, error.Conflict):
        return Unavailable("Another program takes this bot's messages, or it has a webhook. Give mwa a bot of its own.")
    if isinstance(problem, error.ChatMigrated):
        return Refused(f"The group's id has become {problem.new_chat_id}. Allow that one.")
    if isinstance(problem, error.BadRequest | error.Forbidden):
        return Refused(f"Telegram says: {words}.")
    return Unavailable(f"Telegram cannot be reached ({words}).")


def _without_tokens(record: logging.LogRecord) -> bool:
    if TELEGRAM_TOKEN.search(message := record.getMessage()):
        record.msg, record.args = TELEGRAM_TOKEN.sub(HIDDEN, message), None
    return True


class Poller:
    def __init__(self, queue: MessageQueue, transport: BotTransport, allowed: Callable[[], Collection[str]]) -> None:
        self._queue, self._transport, self._allowed = queue, transport, allowed
        self._offset: int | None = None
        self._is_working = False
        self._strangers: dict[str, datetime] = {}

    def poll(self) -> None:
        # After a failure it does not wait for news, so that the recovery shows at once.
        waits, self._is_working = self._is_working, False
        updates = self._transport.updates(self._offset, waits=waits)
        allowed = self._allowed() if updates else ()
        for update in updates:
            if update.message:
                self._take_message(update.message, allowed)
            elif update.callback_query:
                self._take_press(update.callback_query, allowed)
        # No offset is kept for long: after a quiet week, Telegram may start its numbers again, lower.
        self._offset = updates[-1].update_id + 1 if updates else None
        self._is_working = True

    def _take_message(self, message: Message, allowed: Collection[str]) -> None:
        chat, text = str(message.chat_id), message.text or message.caption or ""
        if chat not in allowed:
            return self._tell_stranger(chat)
        attachments, replied = _attachments(message), message.reply_to_message
        # Groups are full of notices, such as who joined.
        if not (text or attachments or message.chat.type == "private"):
            return None
        is_anothers = replied and not (replied.from_user and str(replied.from_user.id) == self._transport.id)
        incoming = Incoming(
            key=f"{self._transport.id}:{chat}:{message.message_id}",
            chat=chat,
            text=valid_text(text),
            by_owner=bool(message.from_user and str(message.from_user.id) in allowed),
            forwarded=bool(message.forward_origin or message.via_bot),
            quoted=valid_text(replied.text or replied.caption or "") if replied and is_anothers else "",
            attachments=attachments or (_attachments(replied) if replied and is_anothers else ()),
        )
        self._queue.claim(incoming)
        return None

    def _take_press(self, press: CallbackQuery, allowed: Collection[str]) -> None:
        chat = str(press.message.chat.id) if press.message else ""
        verb, _, code = (press.data or "").partition(" ")
        if chat not in allowed or str(press.from_user.id) not in allowed:
            self._transport.acknowledge(
                press, f"You may not decide this. Your id, {press.from_user.id}, is not allowed."
            )
        elif verb in ("Approve", "Deny") and len(code) == 6 and code.isascii() and code.isdigit():
            self._queue.claim(Incoming(key=f"{self._transport.id}:press:{press.id}", chat=chat, text=f"{verb} {code}"))
            self._transport.acknowledge(press, None)
        else:
            self._transport.acknowledge(press, "That button is not mine.")

    def _tell_stranger(self, chat: str) -> None:
        """Nothing that they wrote is kept, and a crowd of them cannot use up the bot's messages."""
        now = self._queue.ledger.clock()
        self._strangers = {each: at for each, at in self._strangers.items() if now - at < _TOLD_AGAIN}
        if chat in self._strangers or len(self._strangers) >= _MOST_STRANGERS:
            return
        self._strangers[chat] = now
        log.warning("Telegram chat %s wrote, and is not allowed. If it is yours, add it to the allowed chats.", chat)
        words = Styled("This bot is private. If it is yours, add this chat's id to the allowed chats in mwa:\n")
        self._queue.add([Outgoing(chat=chat, body=words + verbatim(chat), public=True)])


def _attachments(message: Message) -> tuple[Attachment, ...]:
    if message.photo:
        return (Attachment("photo.jpg", message.photo[-1].file_id),)
    for kind in ("document", "audio", "video", "voice", "video_note"):
        if file := getattr(message, kind):
            suffix = mimetypes.guess_extension(getattr(file, "mime_type", None) or "") or ""
            return (Attachment(valid_text(getattr(file, "file_name", None) or kind + suffix), file.file_id),)
    return ()

"""Prompts that are about nothing: greetings, thanks, a nod to go on, a command to the client."""

import re

from awm.conversations.wrappers import unwrapped

# A path such as /etc/hosts is no command.
_SLASH_COMMAND = re.compile(r"/[a-zA-Z][\w:-]*(?:\s|$)")
_PHRASES = re.compile(
    r"\b(?:how are you(?: doing)?|how's it going|what's up|are you (?:still )?there|(?:good|nice|great) (?:job|work)"
    r"|makes sense|never ?mind|see you|go for it|that works|it works|works now|well done|where you left off)\b"
)
_SMALL_TALK = (
    "a afternoon again agreed ah ahead all alright amazing and appreciate appreciated approved awesome brilliant bye "
    "carry cheers claude codex continue cool correct course day do done evening exactly excellent fine for from go "
    "going good goodbye got great ha haha hello help helped hey hi hm i is it it's just k keep later let's lets lgtm "
    "lol looks lot love makes many me morning much n nah next nice night no nope now np of oh ok okay on one oops "
    "perfect please pls proceed resume retry right ship so sorry sounds step stop sure thank thanks that that's thats "
    "the then there this thx to today tomorrow too try ty understood very wait wow y ya yay yeah yep yes you yup "
    "danke gracias merci hola bonjour hallo 谢谢 你好 好的 继续"
)
_REPEATS = re.compile(r"(.)\1+")
_WORDS = frozenset(_REPEATS.sub(r"\1", _SMALL_TALK).split())
_MAX_CHARS = 200


def is_chatter(prompt: str) -> bool:
    """Whether there is nothing in it to recall for."""
    text = unwrapped(prompt)
    if _SLASH_COMMAND.match(text):
        return True
    if len(text) > _MAX_CHARS:
        return False
    rest = _PHRASES.sub(" ", text.lower().replace("’", "'"))
    return all(word in _WORDS for word in re.findall(r"\w[\w']*", _REPEATS.sub(r"\1", rest)))

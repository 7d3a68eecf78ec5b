"""One conversation: what is already in the model's context, and the log of what is put there."""

import uuid
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from awm import checks, preferences
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.records import Hit, Occasion, Primed, Priming, Shown
from awm.store.pools import Scope
from awm.text.redaction import redact
from awm.text.tokens import count_tokens

# Of a prompt that has yet to be learned from, the start and the end are kept.
MAX_PROMPT_CHARS = 20_000


class Conversation:
    def __init__(self, engine: Engine, scope: Scope, session: str) -> None:
        if scope.agent is None:
            raise InvalidInput("Name the agent whose conversation this is.")
        self.engine, self.scope, self.agent = engine, scope, scope.agent
        self.session = redact(checks.name("session", session))

    @cached_property
    def primings(self) -> list[Priming]:
        """Newest first."""
        return self.engine.primings.of_conversation(self.agent, self.session)

    @cached_property
    def in_context(self) -> frozenset[str]:
        """The memories that were shown, or said, since the conversation was last compacted."""
        recent = takewhile(lambda priming: priming.occasion != "compaction", self.primings)
        return frozenset(id for priming in recent for id in (*(each.id for each in priming.shown), *priming.captured))

    @cached_property
    def captures(self) -> bool:
        settings, folder = self.engine.settings, self.scope.folder
        return settings.capture and preferences.captures(str(settings.home), str(folder) if folder else None)

    def new_priming(self, occasion: Occasion, prompt: str = "", text: str = "", shown: Sequence[Shown] = ()) -> Priming:
        half = MAX_PROMPT_CHARS // 2
        kept = prompt if len(prompt) <= MAX_PROMPT_CHARS else f"{prompt[:half]}\n{prompt[-half:]}"
        return Priming(
            id=str(uuid.uuid4()),
            agent=self.agent,
            session=self.session,
            at=self.engine.now(),
            occasion=occasion,
            prompt=kept if self.captures else "",
            tokens=count_tokens(text),
            shown=tuple(shown),
        )

    def hand_over(
        self, occasion: Occasion, text: str, hits: Sequence[Hit], whys: Sequence[str], prompt: str = ""
    ) -> Primed:
        shown = [Shown(id=hit.id, why=why, confidence=hit.confidence) for hit, why in zip(hits, whys, strict=True)]
        priming = self.new_priming(occasion, prompt, text, shown)
        self.engine.primings.add(priming)
        return Primed(
            id=priming.id, session=self.session, prompt=prompt, text=text, tokens=priming.tokens, hits=tuple(hits)
        )

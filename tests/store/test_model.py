"""Holds the store to a simple model, through two connections that each keep their own index."""

import itertools
from dataclasses import dataclass
from datetime import datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from awm import Conflict, Note, NotFound
from tests.support import WordEmbedder, ids

AGENTS = ("north", "south")
agents, doors = st.sampled_from(AGENTS), st.integers(0, 1)
topics = st.sampled_from(["cache", "queue", "invoice"])


@dataclass
class Fact:
    agent: str
    content: str
    tag: str
    since: datetime
    until: datetime | None = None
    retracted: bool = False

    def held(self, when):
        return not self.retracted and self.since <= when and (self.until is None or when < self.until)


def test_no_write_is_lost_no_retired_fact_returns_and_no_pool_is_crossed(open_memory, clock):
    runs = itertools.count()

    class Store(RuleBasedStateMachine):
        known = Bundle("known")

        def __init__(self):
            super().__init__()
            self.run, self.facts, self.numbers = next(runs), {}, itertools.count()
            self.doors = [open_memory(embedder=WordEmbedder()) for _ in range(2)]

        def teardown(self):
            for door in self.doors:
                door.close()

        def view(self, door, agent):
            return self.doors[door].scoped(f"{agent}-{self.run}")

        def text(self, topic):
            return f"The {topic} setting is {next(self.numbers)}."

        def add(self, agent, engram, tag):
            self.facts[engram.id] = Fact(agent, engram.content, tag, engram.created_at)
            return engram.id

        def refused(self, id, agent, change, *, needs_current=True):
            fact = self.facts.get(id)
            if fact and fact.agent == agent and not (fact.until if needs_current else fact.retracted):
                return False
            with pytest.raises(Conflict if fact and fact.agent == agent else NotFound):
                change()
            return True

        @rule(target=known, door=doors, agent=agents, topic=topics)
        def write(self, door, agent, topic):
            return self.add(agent, self.view(door, agent).write(topic, self.text(topic), tags=[topic]), topic)

        @rule(door=doors, agent=agents, batch=st.lists(topics, max_size=3), spoiled=st.booleans())
        def write_many(self, door, agent, batch, spoiled):
            notes = [Note(topic, self.text(topic), tags=[topic]) for topic in batch]
            if spoiled:
                with pytest.raises(NotFound):
                    self.view(door, agent).write_many([*notes, Note("x", "y", supersedes="0" * 8)])
            else:
                for engram in self.view(door, agent).write_many(notes):
                    self.add(agent, engram, engram.concept)

        @rule(target=known, door=doors, agent=agents, id=known, topic=topics)
        def supersede(self, door, agent, id, topic):
            def change():
                return self.view(door, agent).supersede(id, self.text(topic))

            if self.refused(id, agent, change):
                return id
            new = change()
            self.facts[id].until = new.created_at
            return self.add(agent, new, self.facts[id].tag)

        @rule(door=doors, agent=agents, id=known)
        def retract(self, door, agent, id):
            def change():
                return self.view(door, agent).retract(id)

            if not self.refused(id, agent, change, needs_current=False):
                self.facts[id].until, self.facts[id].retracted = change().retracted.retired_at, True

        @rule(door=doors, agent=agents, id=known)
        def forget(self, door, agent, id):
            if (newest := id) in self.facts and self.facts[id].agent == agent:
                while id in self.facts:
                    gone, id = id, self.view(door, agent).get(id).supersedes
                    del self.facts[gone]
                self.view(door, agent).forget(newest)
            else:
                with pytest.raises(NotFound):
                    self.view(door, agent).forget(id)

        @rule(door=doors, agent=agents)
        def reindex(self, door, agent):
            view = self.view(door, agent)
            own = sum(fact.agent == agent for fact in self.facts.values())
            assert view.reindex() == own + len(view.search(tags=["synth=true"]))

        @rule(door=doors, agent=agents, dry_run=st.booleans())
        def consolidate(self, door, agent, dry_run):
            self.view(door, agent).consolidate(dry_run=dry_run)

        @rule(door=doors, agent=agents, id=known, useful=st.booleans())
        def feedback(self, door, agent, id, useful):
            if id in self.facts and self.facts[id].agent == agent:
                self.view(door, agent).feedback(id, useful=useful, recall_id="one question")
            else:
                with pytest.raises(NotFound):
                    self.view(door, agent).feedback(id, useful=useful)

        @rule(door=doors)
        def reopen(self, door):
            self.doors[door].close()
            self.doors[door] = open_memory(embedder=WordEmbedder())

        @rule(door=doors, agent=agents, tag=st.none() | topics, moment=st.none() | known)
        def recall(self, door, agent, tag, moment):
            as_of = self.facts[moment].since if moment in self.facts else None
            found = self.view(door, agent).recall("setting", limit=200, tags=[tag] if tag else [], as_of=as_of)
            assert found.degraded is None
            assert sorted(ids(found)) == sorted(
                id
                for id, fact in self.facts.items()
                if fact.agent == agent and tag in (None, fact.tag) and fact.held(as_of or clock.now)
            )

        @invariant()
        def every_text_is_whole(self):
            for agent in AGENTS:
                stored = self.view(0, agent).search(
                    statuses=["current", "superseded", "retracted", "removed"], limit=999
                )
                expected = {id: fact.content for id, fact in self.facts.items() if fact.agent == agent}
                assert {engram.id: engram.content for engram in stored} == expected

    run_state_machine_as_test(Store, settings=settings(max_examples=15, stateful_step_count=30))

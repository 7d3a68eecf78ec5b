import asyncio
import inspect
import runpy
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import pytest

import awm
from awm import AsyncMemory, InvalidInput, Memory, NotFound, ReadOnly, Settings, StoreError

KEYWORDS = Settings(embed_model=None)


def public(thing):
    return {name for name in dir(type(thing)) if not name.startswith("_")}


def test_every_verb_of_every_group_is_there_with_its_signature(plain):
    pairs = [(plain, AsyncMemory.of(plain))]
    for original, mirror in pairs:
        assert public(original) <= public(mirror)
        for name in public(original):
            member, twin = getattr(type(original), name), getattr(type(mirror), name)
            if not isinstance(member, property):
                assert inspect.iscoroutinefunction(twin) or inspect.isasyncgenfunction(twin)
                assert inspect.signature(twin) == inspect.signature(member)
            elif inspect.iscoroutine(value := getattr(mirror, name)):
                assert not type(found := asyncio.run(value)).__module__.startswith("awm.api")
                assert found == getattr(original, name)
            else:
                pairs.append((getattr(original, name), value))
    assert len(pairs) > 10
    assert inspect.signature(AsyncMemory.__init__) == inspect.signature(Memory.__init__)


def test_type_checkers_know_every_verb():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "async_types.py"))

    assert script["STUB"].read_text() == script["stub"](), "Run scripts/async_types.py"


def test_none_of_the_memorys_code_runs_on_the_loop(store, tmp_path):
    source, ran = Path(awm.__file__).parent, set()

    async def use():
        async with AsyncMemory(store, folder=tmp_path, settings=KEYWORDS) as memory:
            note = await memory.write("Queue", "Jobs run on RabbitMQ.")
            task = await memory.tasks.add("Upgrade", "Upgrade the broker.")
            assert (await memory.recall("RabbitMQ"))[0].id == note.id
            assert (await memory.tasks.next()).id == task.id
            assert await memory.agent == note.agent
            assert any("RabbitMQ" in line for line in [line async for line in memory.transfer.lines()])
            with pytest.raises(NotFound):
                await (await memory.scoped("other")).get(note.id)
            with pytest.raises(ReadOnly):
                await (await memory.read_only()).forget(note.id)

    sys.setprofile(lambda frame, event, argument: ran.add(frame.f_code.co_filename))
    try:
        asyncio.run(use())
    finally:
        sys.setprofile(None)

    parts = {Path(file).relative_to(source).parts[0] for file in ran if Path(file).is_relative_to(source)}
    assert parts - {"records"} == {"asynchronous.py"}


def test_first_calls_at_the_same_time_share_one_memory_until_it_is_closed(tmp_path):
    async def use():
        memory = AsyncMemory(tmp_path / "memory.db", agent="billing", settings=KEYWORDS)
        assert not (tmp_path / "memory.db").exists()
        opened = await asyncio.gather(*(memory.synchronous() for _ in range(5)))
        assert len({id(each) for each in opened}) == 1

        await (await memory.scoped("other")).close()
        await AsyncMemory.of(opened[0]).close()
        assert await memory.search() == []

        await memory.close()
        with pytest.raises(StoreError, match="closed"):
            await memory.search()
        with pytest.raises(StoreError):
            opened[0].search()

    asyncio.run(use())


def test_a_memory_whose_opening_is_cancelled_is_closed(tmp_path):
    reached, go_on = threading.Event(), threading.Event()

    class SlowPath:
        def __fspath__(self):
            reached.set()
            assert go_on.wait(60)
            return str(tmp_path / "memory.db")

    async def use():
        memory = AsyncMemory(SlowPath(), agent="billing", settings=KEYWORDS)
        opening = asyncio.create_task(memory.__aenter__())
        await asyncio.to_thread(reached.wait, 60)
        opening.cancel()
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await opening
        with pytest.raises(StoreError, match="closed"):
            await memory.search()

    asyncio.run(use())


def test_an_export_that_is_left_early_lets_go_of_the_store(plain):
    note = plain.write("Queue", "Jobs run on RabbitMQ.")

    async def use():
        async with aclosing(AsyncMemory.of(plain).transfer.lines()) as lines:
            async for line in lines:
                if "RabbitMQ" in line:
                    break

    asyncio.run(use())

    # It would raise StoreBusy while a reader still held its snapshot.
    plain.forget(note.id)
    assert plain.search() == []


def test_wrong_arguments_are_refused_at_once(plain):
    with pytest.raises(TypeError, match="agnet"):
        AsyncMemory("memory.db", agnet="billing")
    with pytest.raises(InvalidInput, match=r"AsyncMemory\.of"):
        AsyncMemory(plain)

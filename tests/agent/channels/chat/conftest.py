"""An agent whose Telegram and Twilio are mocks on loopback, and whose waits the test skips."""

from contextlib import ExitStack, closing, contextmanager

import pytest

from mwa import Runner, Tool
from mwa.channels import MessageQueue
from mwa.channels.telegram import Telegram
from mwa.config import Home, save_variables
from tests.agent.channels.chat import mock_telegram
from tests.agent.channels.chat.loopback import Clock
from tests.agent.channels.chat.mock_telegram import MockTelegram
from tests.agent.channels.chat.mock_twilio import MockTwilio
from tests.support import until


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def telegram(clock):
    with closing(MockTelegram(clock)) as mock:
        yield mock
    assert not mock.rejected


@pytest.fixture
def twilio(clock):
    with closing(MockTwilio(clock)) as mock:
        yield mock
    assert not mock.rejected


@pytest.fixture
def environ(environ, telegram, twilio):
    mocks = {"MWA_TELEGRAM_BASE_URL": telegram.url, "MWA_TWILIO_BASE_URL": twilio.url}
    return environ | mocks | {"MWA_APPROVAL_TTL_MS": "7200000"}


@pytest.fixture
def save(environ):
    return lambda **variables: save_variables(Home.from_env(environ), variables)


@pytest.fixture
def paid():
    """What the agent's one irreversible tool has done."""
    return []


@pytest.fixture
def agent(open_agent, clock, paid):
    def pay(to: str) -> str:
        """Pay an invoice."""
        paid.append(to)
        return "Paid."

    return open_agent(clock=clock, memory=False, tools=[Tool.of(pay, "irreversible")])


@pytest.fixture
def wait(agent, clock):
    """Until the condition holds. The clock skips ahead while a letter waits, or if told to."""
    posts = [MessageQueue(agent.engine.ledger, channel) for channel in ("telegram", "whatsapp")]

    def wait(condition, *, skipping=False):
        found = None

        def holds():
            nonlocal found
            if found := condition():
                return True
            if skipping or any(post.outbox.read() for post in posts):
                clock.advance(seconds=0.5)
                agent.engine.ledger.wake()
            return False

        until(holds)
        return found

    return wait


@pytest.fixture
def bot(agent, save, clock):
    """`with bot():` is one life of the process."""
    save(TELEGRAM_BOT_TOKEN=mock_telegram.TOKEN, TELEGRAM_ALLOWED_CHATS=str(mock_telegram.OWNER))

    @contextmanager
    def running(agent=agent, *, works=True):
        clock.advance(seconds=5)
        with ExitStack() as stack:
            service = Telegram(agent)
            service.start()
            stack.callback(service.stop)
            if works:
                stack.enter_context(Runner(agent))
            yield service

    return running

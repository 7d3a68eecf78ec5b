"""One streamed request through pydantic-ai: its messages, its cost, and each provider's model.

Each SDK takes seconds to import, so only the one in use is. Prices come from the tables that genai-prices ships, and
are never fetched.
"""

import asyncio
import re
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import pydantic_ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from mwa.config import Price
from mwa.formatting import valid_text
from mwa.models.messages import Call, Prompt, Reply, Step, count_tokens, json_arguments
from mwa.models.providers import Endpoint
from mwa.records import Usage

SILENCE_SECONDS = 300
_TICK_SECONDS = 0.2


_starting = threading.Lock()
# What every provider accepts. OpenAI's limits are the tightest.
_PORTABLE_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_LONGEST_NAME = 64
_PRICED_AS = {"gemini": "google"}

# The banner is also what starts its daily version check.
pydantic_ai.BANNER_ENABLED = False


def request(model: Model, name: str, prompt: Prompt, tokens: int, on_tick: Callable[[str], None]) -> ModelResponse:
    """`on_tick` is called on this thread with new text, and with "" while more is awaited. It may raise, to cancel."""
    messages, parameters = _outgoing(prompt, name)
    settings = ModelSettings(max_tokens=tokens, timeout=SILENCE_SECONDS)
    options, deltas = {"model_settings": settings, "model_request_parameters": parameters}, deque[str]()
    future = asyncio.run_coroutine_threadsafe(_request(model, messages, options, deltas.append), _loop())
    try:
        while not wait([future], _TICK_SECONDS).done:
            if deltas:
                on_tick("".join(deltas.popleft() for _ in range(len(deltas))))
            on_tick("")
    finally:
        future.cancel()
    response = future.result()
    if deltas:
        on_tick("".join(deltas))
    return response


async def _request(
    model: Model, messages: list[ModelMessage], options: dict[str, Any], on_text: Callable[[str], None]
) -> ModelResponse:
    if not _streams(model):
        response = await model_request(model, messages, **options)
        on_text(response.text or "")
        return response
    async with model_request_stream(model, messages, **options) as events:
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                on_text(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                on_text(event.delta.content_delta)
    return events.get()


def _streams(model: Model) -> bool:
    """A `FunctionModel` streams only if it was given a function for that."""
    return type(model).request_stream is not Model.request_stream and bool(getattr(model, "stream_function", True))


def _loop() -> asyncio.AbstractEventLoop:
    """An SDK's connections belong to the loop that opened them, so all runs share one."""
    with _starting:
        return _started()


@cache
def _started() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mwa-models", daemon=True).start()
    return loop


def _outgoing(prompt: Prompt, model: str) -> tuple[list[ModelMessage], ModelRequestParameters]:
    system = valid_text(prompt.system) or None
    messages: list[ModelMessage] = [ModelRequest([UserPromptPart(valid_text(prompt.opening))], instructions=system)]
    for step in prompt.steps:
        messages += [_said(step, model), ModelRequest(list(_heard(step)), instructions=system)]
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
        )
        for tool in prompt.tools
    ]
    return messages, ModelRequestParameters(function_tools=tools)


def incoming(response: ModelResponse, prompt: Prompt, model: str, usage: Usage) -> Reply:
    """Nothing enters the history that any provider would refuse later."""
    taken = {call.id for step in prompt.steps for call in step.calls}
    cut = response.finish_reason == "length"
    calls, broken = [], []
    for part in response.tool_calls:
        arguments = json_arguments(part.args.strip() or "{}" if isinstance(part.args, str) else part.args or {})
        # A cut that falls in the last call can leave arguments that parse, and are not all there.
        if arguments is None or (cut and part is response.tool_calls[-1]):
            broken.append(part.tool_name)
            continue
        usable = _PORTABLE_ID.fullmatch(part.tool_call_id) and part.tool_call_id not in taken
        id = part.tool_call_id if usable else f"call_{uuid.uuid4().hex[:24]}"
        taken.add(id)
        calls.append(Call(id, _NOT_IN_A_NAME.sub("_", part.tool_name)[:_LONGEST_NAME] or "unnamed", arguments))
    native = _native(response, calls) if calls and not broken else None
    step = Step(valid_text(response.text or "").strip(), calls, model=model, native=native)
    filtered = response.finish_reason == "content_filter"
    return Reply(step=step, usage=usage, cut=cut, filtered=filtered, broken=tuple(broken))


def broke_off(response: ModelResponse) -> bool:
    """A stream can just end. Some servers never give a reason to finish, but those still end with their usage."""
    has_reason = "finish_reason" in (response.provider_details or {})
    return not has_reason and (response.state == "incomplete" or not response.usage.output_tokens)


def _said(step: Step, model: str) -> ModelMessage:
    if step.native and step.model == model:
        return ModelMessagesTypeAdapter.validate_json(step.native)[0]
    text: list[ModelResponsePart] = [TextPart(step.text or "(no reply)")] if step.text or not step.calls else []
    return ModelResponse([*text, *(ToolCallPart(call.name, call.arguments, call.id) for call in step.calls)])


def _heard(step: Step) -> Iterator[ModelRequestPart]:
    for call in step.calls:
        yield ToolReturnPart(call.name, valid_text(call.result or "").rstrip() or "(no output)", call.id)
    if step.note or not step.calls:
        yield UserPromptPart(valid_text(step.note) or "Go on.")


def _native(response: ModelResponse, calls: list[Call]) -> str | None:
    if not any(isinstance(part, ThinkingPart) or part.provider_details for part in response.parts):
        return None
    ours = iter(calls)
    parts = [_as_kept(part, next(ours)) if isinstance(part, ToolCallPart) else part for part in response.parts]
    return ModelMessagesTypeAdapter.dump_json([replace(response, parts=parts)], exclude_none=True).decode()


def _as_kept(part: ToolCallPart, call: Call) -> ToolCallPart:
    return replace(part, tool_name=call.name, args=call.arguments, tool_call_id=call.id)


def usage_of(response: ModelResponse, prompt: Prompt, price: Price | None, provider: str | None) -> Usage:
    # A server that reports no usage must not slip past the limit on tokens.
    said = (response.text or "") + "".join(str(call.args) for call in response.tool_calls)
    sent, received = response.usage.input_tokens or prompt.tokens, response.usage.output_tokens or count_tokens(said)
    usd = (sent * price.input + received * price.output) / 1e6 if price else _listed(response, provider)
    return Usage(input_tokens=sent, output_tokens=received, usd=usd or 0, unpriced=int(usd is None))


def _listed(response: ModelResponse, provider: str | None) -> float | None:
    if isinstance(billed := (response.provider_details or {}).get("cost"), int | float):
        return billed
    if not response.usage.input_tokens:
        return None
    try:
        # By the provider's name and not its address, which may be a proxy's.
        priced = replace(response, pricing_provider=_PRICED_AS.get(provider, provider)) if provider else response
        return float(priced.cost().total_price)
    except (LookupError, ValueError):
        return None


@lru_cache(maxsize=32)
def connect(endpoint: Endpoint, model: str) -> Model:
    builders = {"anthropic": _anthropic, "gemini": _gemini, "openrouter": _openrouter, "ollama": _ollama}
    return builders.get(endpoint.provider.name, _openai)(endpoint, model)


def _anthropic(endpoint: Endpoint, model: str) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key=endpoint.key, base_url=endpoint.url)
    return AnthropicModel(model, provider=provider, settings={"cache": True, "max_retries": 0})


def _openai(endpoint: Endpoint, model: str) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    unstored = OpenAIResponsesModelSettings(openai_store=False, max_retries=0)
    if endpoint.provider.name == "azure":
        azure = AzureProvider(azure_endpoint=endpoint.url, api_key=endpoint.key)
        return OpenAIResponsesModel(model, provider=azure, settings=unstored)
    provider = OpenAIProvider(base_url=endpoint.url, api_key=endpoint.key)
    chat = OpenAIChatModel(model, provider=provider, settings={"max_retries": 0})
    # Servers that imitate OpenAI speak Chat Completions, where OpenAI's newer models cannot both reason and call tools.
    needs_responses = chat.profile.get("openai_chat_function_tools_require_reasoning_off")
    if needs_responses or endpoint.url == endpoint.provider.usual_url:
        return OpenAIResponsesModel(model, provider=provider, settings=unstored)
    return chat


def _openrouter(endpoint: Endpoint, model: str) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    provider = OpenRouterProvider(api_key=endpoint.key, base_url=endpoint.url)
    return OpenRouterModel(model, provider=provider, settings={"cache": True, "max_retries": 0})


def _gemini(endpoint: Endpoint, model: str) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel(model, provider=GoogleProvider(api_key=endpoint.key, base_url=endpoint.url))


def _ollama(endpoint: Endpoint, model: str) -> Model:
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    provider = OllamaProvider(base_url=endpoint.url, api_key=endpoint.key)
    return OllamaModel(model, provider=provider, settings={"max_retries": 0})

"""What calls cost. A model with no known price costs an unknown amount, never nothing."""

from __future__ import annotations

from functools import lru_cache

from pytest_skillopt.core.calls import Provider, Reply
from pytest_skillopt.models.sdk import SdkProvider

#: For each provider with a price list, its name in genai-prices.
_LISTED = {
    "openai": "openai",
    "openai-responses": "openai",
    "azure": "azure",
    "anthropic": "anthropic",
    "bedrock": "aws",
    "vertex": "google",
}
#: What a token written to the prompt cache costs beyond its price, at OpenAI and Anthropic alike.
CACHE_WRITE_SURCHARGE = 0.25
#: What a regional endpoint costs beyond a global one, at OpenAI, Anthropic and Vertex AI alike.
REGIONAL_SURCHARGE = 0.1


def cost(provider: Provider, reply: Reply) -> float | None:
    spec = provider.spec
    if spec.price:
        input_tokens = reply.input_tokens + reply.cache_write_tokens * CACHE_WRITE_SURCHARGE
        return (input_tokens * spec.price[0] + reply.output_tokens * spec.price[1]) / 1e6
    if reply.cost is not None:
        return reply.cost
    if provider.free:
        return 0.0
    if spec.provider not in _LISTED or not _is_listed(_LISTED[spec.provider], spec.name):
        return None
    listed = listed_cost(_LISTED[spec.provider], spec.name, reply)
    is_regional = isinstance(provider, SdkProvider) and provider.is_regional
    return listed * (1 + REGIONAL_SURCHARGE) if listed and is_regional else listed


def worst_cost(provider: Provider, input_tokens: int, output_tokens: int) -> float | None:
    # Writing to the prompt cache is the dearest way to send a token.
    written = input_tokens if provider.spec.provider in _LISTED else 0
    return cost(provider, Reply("", input_tokens, output_tokens, cache_write_tokens=written))


@lru_cache
def _is_listed(provider: str, name: str) -> bool:
    return listed_cost(provider, name, Reply("", 1, 1)) is not None


def listed_cost(provider: str, name: str, reply: Reply) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=max(reply.input_tokens, reply.cache_read_tokens + reply.cache_write_tokens),
        output_tokens=reply.output_tokens,
        cache_read_tokens=reply.cache_read_tokens,
        cache_write_tokens=reply.cache_write_tokens,
    )
    try:
        return float(calc_price(usage, name, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None

"""The `model` section."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from pytest_skillopt.core.settings.base import Section, key

Price = tuple[NonNegativeFloat, NonNegativeFloat]
#: These shape no reply, so they may change before a run resumes.
RATE_KEYS = frozenset(
    f"{role}_{unit}_per_minute" for role in ("target", "optimizer", "grader", "user") for unit in ("requests", "tokens")
)

# Each role has these keys.
BaseUrl = Annotated[str, Field(description="The role's endpoint.")]
KeyVariable = Annotated[
    str, Field(description="The name of the environment variable that holds the role's key. Keys never go in a file.")
]
Temperature = Annotated[
    NonNegativeFloat | None,
    Field(
        description="Sent as it is. Anthropic's current API version has no temperature, so such a request asks for "
        "version 2023-06-01."
    ),
]
Effort = Annotated[str, Field(description="Sent as it is, such as `low`.")]
MaxTokens = Annotated[PositiveInt | None, Field(description="The longest reply. One that is cut off is an error.")]
ExtraBody = Annotated[
    dict[str, Any], Field(description="A mapping that is merged into each request, where it has the last word.")
]
OwnPrice = Annotated[
    Price | None,
    Field(description="`[input, output]` in dollars a million tokens, if the [price](models.md#prices) is not known."),
]
RequestCap = Annotated[PositiveInt | None, Field(description="A [rate cap](scale.md#rate-caps) on calls.")]
TokenCap = Annotated[PositiveInt | None, Field(description="A rate cap on input and output tokens together.")]


class ModelSettings(Section):
    target: str = key("", "The model that follows the skill, as `provider:model`.")
    optimizer: str = key("", "The model that edits the skill. Unset, it is the target.")
    grader: str = key("", "The model that judges `grader` checks. Unset, it is the optimizer.")
    user: str = key("", "The model that plays an item's `user`. Unset, it is the optimizer.")
    base_url: str = key("", "The endpoint of every role that has none of its own.")
    reasoning_effort: str = key("", "The reasoning effort of every role that has none of its own.")
    score_cut_off: bool = key(
        False, "Score an answer that `model.target_max_tokens` cuts off as it stands. The run's caveats say so."
    )

    target_base_url: BaseUrl = ""
    target_api_key_env: KeyVariable = ""
    target_temperature: Temperature = None
    target_reasoning_effort: Effort = ""
    target_max_tokens: MaxTokens = None
    target_extra_body: ExtraBody = {}  # noqa: RUF012
    target_price: OwnPrice = None
    target_requests_per_minute: RequestCap = None
    target_tokens_per_minute: TokenCap = None

    optimizer_base_url: BaseUrl = ""
    optimizer_api_key_env: KeyVariable = ""
    optimizer_temperature: Temperature = None
    optimizer_reasoning_effort: Effort = ""
    optimizer_max_tokens: MaxTokens = None
    optimizer_extra_body: ExtraBody = {}  # noqa: RUF012
    optimizer_price: OwnPrice = None
    optimizer_requests_per_minute: RequestCap = None
    optimizer_tokens_per_minute: TokenCap = None
    optimizer_timeout: PositiveFloat = key(300, "Seconds for one attempt at a call to the optimizer.")

    grader_base_url: BaseUrl = ""
    grader_api_key_env: KeyVariable = ""
    grader_temperature: Temperature = None
    grader_reasoning_effort: Effort = ""
    grader_max_tokens: MaxTokens = None
    grader_extra_body: ExtraBody = {}  # noqa: RUF012
    grader_price: OwnPrice = None
    grader_requests_per_minute: RequestCap = None
    grader_tokens_per_minute: TokenCap = None

    user_base_url: BaseUrl = ""
    user_api_key_env: KeyVariable = ""
    user_temperature: Temperature = None
    user_reasoning_effort: Effort = ""
    user_max_tokens: MaxTokens = None
    user_extra_body: ExtraBody = {}  # noqa: RUF012
    user_price: OwnPrice = None
    user_requests_per_minute: RequestCap = None
    user_tokens_per_minute: TokenCap = None

    @property
    def scores_cut_off(self) -> bool:
        """Only at a limit that the user chose."""
        return self.score_cut_off and self.target_max_tokens is not None

    def rate_caps(self, role: str) -> tuple[int | None, int | None]:
        """Requests and tokens a minute."""
        return getattr(self, f"{role}_requests_per_minute"), getattr(self, f"{role}_tokens_per_minute")

"""What a model call is, and what a provider must do to answer one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, TypeVar

T = TypeVar("T")
#: The roles whose models shape a score.
SCORING_ROLES = ("target", "grader", "user")


@dataclass(frozen=True)
class ModelSpec:
    """One model in one role, with every setting resolved."""

    role: str
    provider: str
    name: str
    base_url: str = ""
    api_key_env: str = ""
    temperature: float | None = None
    reasoning_effort: str = ""
    #: The user's limit on a reply.
    max_tokens: int | None = None
    #: The user wants an answer that reaches that limit scored as it stands. Otherwise it is an error.
    score_cut_off: bool = False
    #: A limit that only bounds cost. A reply that reaches it is an error, so it shapes no answer.
    token_cap: int | None = None
    timeout: float | None = None
    #: JSON merged into each request's body.
    extra_body: str = "{}"
    #: Dollars for a million input and output tokens.
    price: tuple[float, float] | None = None
    #: The suite's folder, for a provider that is a program and may be named by a path. An embedded model's own.
    folder: str = ""
    #: What identifies an embedded model's weights.
    revision: str = ""
    #: The model is only priced and never called, so it needs no key.
    dry_run: bool = False

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.name else self.provider


@dataclass(frozen=True)
class Request:
    """What a model is asked."""

    system: str
    #: Turns as {"role": "user" | "assistant", "content": text}. A user's may add "images", each
    #: {"media_type", "data"} in base64. For `data["tools"]` and the turns of tool use, see docs/extending.md.
    messages: tuple[Mapping[str, Any], ...]
    #: "rollout", "grade" or the name of an optimizer stage.
    purpose: str = "rollout"
    max_tokens: int | None = None
    #: Further JSON-like input that shapes the reply. It is part of the cache key.
    data: Mapping[str, Any] = field(default_factory=dict)
    #: Makes the same request a separate draw, such as another item, repeat or step.
    salt: str = ""
    #: Ask the model even if another run has cached the reply.
    fresh: bool = False
    #: Not sent and not part of the cache key: the facts of the prompt, for scripted models.
    hints: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, system: str, user: str, **fields: Any) -> Request:
        return cls(system, ({"role": "user", "content": user},), **fields)

    @classmethod
    def by_example(cls, prompt: str, user: str, **fields: Any) -> Request:
        """`prompt` is the system text, then questions and replies in turn, with a `---` line between each."""
        system, *examples = prompt.split("\n---\n")
        turns = enumerate([*examples, user])
        return cls(
            system, tuple({"role": ("user", "assistant")[n % 2], "content": text} for n, text in turns), **fields
        )

    def closed_by(self, reply: Reply) -> Reply:
        """An empty reply is a fault, except after tool calls: a model may have nothing to add to its work."""
        return (
            replace(reply, data={"tool_calls": []}) if self.messages[-1]["role"] == "tool" and not reply.data else reply
        )


@dataclass(frozen=True)
class Reply:
    """What a model answered."""

    text: str
    #: All input tokens, the cached ones among them.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cut_off: bool = False
    refused: bool = False
    #: Further JSON-like output, cached with the text.
    data: Mapping[str, Any] = field(default_factory=dict)
    #: Dollars, if the provider reports what the call cost.
    cost: float | None = None
    #: How long the call took when it was made. It is cached too, so a check on it gives the same result again.
    seconds: float | None = field(default=None, compare=False)


class Provider(ABC):
    """Makes single attempts at a call. Retries, deadlines, caching and budgets are not its job.

    Raise `InputError` from `__init__` for a missing setting, `CallError` for one failed call and
    `Stopped` when no call can succeed.
    """

    #: Its replies are canned, so a run on it proves mechanics only.
    scripted: ClassVar[bool] = False
    #: Calls cost no money.
    free: ClassVar[bool] = False
    #: A small model on this machine's CPU: loaded once for all workers, asked for one-line edits.
    embedded: ClassVar[bool] = False
    #: The agent that must drive it as a target, if it is not a chat model.
    agent: ClassVar[str] = ""
    #: It offers `request.data["tools"]` to the model, and gives back `reply.data["tool_calls"]`.
    calls_tools: ClassVar[bool] = False
    #: It sends a turn's "images".
    sees_images: ClassVar[bool] = False
    #: Its name may hold paths, so its spec gets the suite's `folder`.
    finds_files: ClassVar[bool] = False
    #: Its rollouts stay off the workers, so that one process knows what is in use.
    main_process_only: ClassVar[bool] = False
    #: It ends a call itself at `spec.timeout`, so that it can say what the call had spent.
    keeps_time: ClassVar[bool] = False

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @property
    def identity(self) -> str:
        """Whatever shapes replies beyond the spec, such as an endpoint from the environment."""
        return ""

    async def prepare(self) -> None:  # noqa: B027
        """Find out, free of charge, whether calls can work. Runs once before any rollout."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None:  # noqa: B027
        """Release connections and threads."""


class Asker(Protocol):
    """A model as stages, agents and checks see it: cached, budgeted and retried."""

    @property
    def provider(self) -> Provider: ...

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        """`read` raises ValueError for a reply that it cannot use, which is then asked for again."""


@dataclass(frozen=True)
class Ticket:
    """One attempt at a call, from asking for leave to settling up."""

    id: str
    spec: ModelSpec
    key: str
    fresh: bool
    #: Upper bounds, for the cost budget.
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Receipt:
    reply: Reply | None = None
    #: The reply, new or cached, could not be used. Only usable ones are cached.
    unusable: bool = False
    #: The server turned the call away, so it cost nothing.
    turned_away: bool = False
    throttled: bool = False
    #: Why it failed, with no secret in it.
    error: str = ""


class Broker(Protocol):
    """Where every call, on any worker, gets a cached reply or leave to go ahead."""

    async def admit(self, ticket: Ticket) -> Reply | None:
        """A cached reply, or None once the call may start. Raises `Stopped` past the budget."""

    def settle(self, ticket_id: str, receipt: Receipt) -> None:
        """End an attempt. A ticket that was never let through is ignored."""


@dataclass
class Usage:
    #: Every attempt that was sent, failed ones too.
    calls: int = 0
    cached: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    #: Dollars; None once a call had no known price.
    cost: float | None = 0.0
    #: Calls to a paid model that ended with no reply, as at a stop or a timeout. They may be billed beyond `cost`.
    unanswered: int = 0

    def after(self, earlier: Usage) -> Usage:
        """Both together, less the earlier cache hits: a resumed run makes those again."""
        return Usage(
            self.calls + earlier.calls,
            self.cached,
            self.failed + earlier.failed,
            self.input_tokens + earlier.input_tokens,
            self.output_tokens + earlier.output_tokens,
            self.cache_read_tokens + earlier.cache_read_tokens,
            None if self.cost is None or earlier.cost is None else self.cost + earlier.cost,
            self.unanswered + earlier.unanswered,
        )

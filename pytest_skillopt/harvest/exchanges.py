"""Turns, gathered into exchanges: one request with all that the agent did about it."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from pytest_skillopt.core.text import digest
from pytest_skillopt.formats.transcripts import Turn
from pytest_skillopt.harvest.tool_use import FileUse, file_use

#: An item has at most so many exchanges before its own.
EARLIER_EXCHANGES = 6
#: Of one exchange's tool calls, the last so many are kept, each with its result to this length.
MOST_STEPS, STEP_CHARS = 20, 4000
#: Those that read a whole file are kept besides, up to this length for a file and for all of them.
FILE_CHARS, FILES_CHARS = 20_000, 40_000
#: A text is kept to this length. That is more than an item may have, so a cut text is never mistaken for a whole one.
KEPT_CHARS = 24_000
#: So many of a file's conversations can be interleaved.
OPEN_CONVERSATIONS = 200
#: The user can go back by so many requests, and keep what came before.
KNOWN_REQUESTS = 50
_TELLING_CHARS = 40
#: The workspace of one of our own rollouts.
_ROLLOUT = re.compile(r"(?i)[/\\](?:tmp|temp|T)[/\\]skillopt-\w{8}(?:[/\\]|$)")


@dataclass(eq=False)
class Step:
    call: str
    use: FileUse = field(default_factory=FileUse)
    #: None until it comes. A call that the user refused gets none.
    result: str | None = None
    #: The whole of the file that it read.
    content: str | None = None
    #: It shows the skill as it was then, which no later version must be given.
    shows_skill: bool = False


@dataclass(eq=False)
class Exchange:
    request: str
    line: int
    #: A script sent the request.
    headless: bool = False
    #: Where the agent worked.
    folder: str = ""
    answer: str = ""
    steps: deque[Step] = field(default_factory=lambda: deque(maxlen=MOST_STEPS))
    #: By path, the first whole reading of each file that the agent had not yet changed.
    reads: dict[str, Step] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    #: The skill was in the agent's context before this request.
    had_skill: bool = False
    #: The ids of the calls by which the agent chose to load the skill, less those that failed.
    loads: set[str] = field(default_factory=set)
    #: The user or the program put the skill into the agent's context for this request.
    given_skill: bool = False
    #: The user called a skill or a command by name, so the agent had no choice to make.
    commanded: bool = False
    rejected: bool = False
    #: The agent has spoken or called a tool.
    answered: bool = False
    #: The same for every exchange of a conversation, and of its copies in other files.
    conversation: str = ""
    #: How many excerpts have been made of it: one for each branch that goes on from it.
    excerpts: int = 0

    @property
    def loaded_skill(self) -> bool:
        return bool(self.loads)

    @property
    def skill_in_use(self) -> bool:
        return self.had_skill or self.given_skill or self.loaded_skill

    def place(self, path: str) -> str:
        """The path from the agent's folder, if it lies inside."""
        path, folder = path.replace("\\", "/"), self.folder.replace("\\", "/").rstrip("/")
        return (path.removeprefix(f"{folder}/") if folder else path).removeprefix("./")


@dataclass(frozen=True)
class Excerpt:
    """An exchange, with those before it and what the user said next."""

    earlier: tuple[Exchange, ...]
    exchange: Exchange
    follow_up: Turn | None


#: The end of a branch of a conversation, with the latest exchange last.
_Branch = tuple[Exchange, ...]


class _Conversation:
    def __init__(self, names_skill: Callable[[Turn], bool]) -> None:
        self._names_skill = names_skill
        self._branch: _Branch = ()
        #: By the id of the request that each ends in.
        self._branches: dict[str, _Branch] = {}
        self._request = self._folder = ""
        self._system_has_skill = False
        #: The latest request has yet to be given as the reply to the answer before it.
        self._is_reply_due = False
        #: The calls that wait for a result, with their ids, and the ids of those that have one.
        self._waiting: deque[tuple[str, Exchange, Step]] = deque(maxlen=200)
        self._done: deque[str] = deque(maxlen=200)
        self._skill_calls: set[str] = set()

    def hear(self, turn: Turn) -> Iterator[Excerpt]:
        if turn.role == "folder":
            self._folder = turn.text or self._folder
        elif turn.role == "system":
            self._system_has_skill |= self._names_skill(turn)
        elif turn.role == "rewind":
            yield from self.close()
            self._request, self._branch = turn.id, self._branches.get(turn.id, ())
        elif turn.role == "user":
            yield from self._ask(turn)
        elif self._branch:
            self._work(turn, self._branch[-1])
            if self._branch[-1].answered:
                yield from self._reply()

    def _ask(self, turn: Turn) -> Iterator[Excerpt]:
        text, branch = turn.text.strip(), self._branch
        if not text or _ROLLOUT.search(self._folder):
            return
        line, commanded = turn.line, False
        if branch and not branch[-1].answered:
            *earlier, unanswered = branch
            if unanswered.rejected:
                yield from self._reply()
            elif not unanswered.commanded or (turn.id and turn.id == self._request):
                text, line, commanded = f"{unanswered.request}\n\n{text}", unanswered.line, unanswered.commanded
            branch = tuple(earlier)
        exchange = Exchange(shortened(text, KEPT_CHARS), line, turn.headless, self._folder, commanded=commanded)
        exchange.had_skill = self._system_has_skill or any(one.skill_in_use for one in self._branch[-1:])
        self._request = turn.id or self._request
        self._branch = self._branches[self._request] = (*branch[-EARLIER_EXCHANGES - 1 :], exchange)
        if len(self._branches) > KNOWN_REQUESTS:
            del self._branches[next(iter(self._branches))]
        self._is_reply_due = True
        self._waiting = deque((call for call in self._waiting if call[0]), self._waiting.maxlen)

    def _work(self, turn: Turn, exchange: Exchange) -> None:
        exchange.folder = exchange.folder or self._folder
        exchange.had_skill |= self._system_has_skill
        if turn.role == "assistant" and turn.text.strip():
            exchange.answer = shortened(f"{exchange.answer}\n\n{turn.text}".strip(), KEPT_CHARS)
            exchange.answered = True
        elif turn.role == "tool_call":
            self._call(turn, exchange)
        elif turn.role == "tool_result":
            self._result(turn, exchange)
        elif turn.role == "skill":
            self._skill_calls.add(turn.id)
            exchange.loads.update([turn.id] if self._names_skill(turn) else [])
        elif turn.role == "command":
            exchange.commanded = True
            exchange.given_skill |= self._names_skill(turn)
        elif turn.role == "rejection":
            # One refusal cancels the calls beside it, which may be told of after the user's next words.
            refused = next((owner for name, owner, _ in self._waiting if name and name == turn.id), exchange)
            refused.rejected = True

    def _call(self, turn: Turn, exchange: Exchange) -> None:
        if turn.id and any(name == turn.id and owner is exchange for name, owner, _ in self._waiting):
            return
        step = Step(shortened(turn.text, STEP_CHARS), file_use(turn.text))
        folders = re.findall(r"skills[/\\]+([\w:.-]+)[/\\]", step.call)
        names_folder = any(self._names_skill(replace(turn, role="skill", text=name)) for name in folders)
        step.shows_skill = turn.id in self._skill_calls or "SKILL.md" in turn.text or names_folder
        self._skill_calls.discard(turn.id)
        self._waiting.append((turn.id, exchange, step))
        exchange.steps.append(step)
        exchange.changed.update(map(exchange.place, step.use.changes))
        exchange.answered = True

    def _result(self, turn: Turn, exchange: Exchange) -> None:
        """It goes to the call with its id or, where either has none, to the first that waits."""
        matches = [call for call in self._waiting if call[0] == turn.id][-1 if turn.id else 0 :]
        matches = matches or [call for call in self._waiting if call[1] is exchange and not (call[0] and turn.id)]
        if turn.id in self._done and not (matches and matches[0][0]):
            return
        if matches:
            self._waiting.remove(matches[0])
            _, exchange, step = matches[0]
        else:
            exchange.steps.append(step := Step("a tool"))
        self._done.extend([turn.id] if turn.id else [])
        step.result = shortened(turn.text, STEP_CHARS)
        if turn.failed:
            exchange.loads.discard(turn.id or "none")
        elif step.use.reads and not step.shows_skill:
            _keep_file(exchange, step, turn.text)

    def _reply(self) -> Iterator[Excerpt]:
        if self._is_reply_due and len(self._branch) > 1:
            latest = self._branch[-1]
            reply = Turn("user", latest.request, latest.line, headless=latest.headless)
            yield _excerpt(self._branch[:-1], reply)
        self._is_reply_due = False

    def close(self) -> Iterator[Excerpt]:
        """What is left to tell of the branch."""
        branch = self._branch
        if branch and not branch[-1].answered:
            # A command that got no answer was for the program, and is no reply.
            self._is_reply_due &= not branch[-1].commanded
            yield from self._reply()
            branch = branch[:-1]
        if branch and not branch[-1].excerpts:
            yield _excerpt(branch, None)


def _keep_file(exchange: Exchange, step: Step, result: str) -> None:
    path = exchange.place(step.use.reads)
    if path in exchange.reads or path in exchange.changed or len(result) > 2 * FILE_CHARS:
        return
    content = step.use.content(result)
    room = FILES_CHARS - sum(len(read.content or "") for read in exchange.reads.values())
    if content is not None and len(content) <= min(FILE_CHARS, room):
        step.content, exchange.reads[path] = content, step


def _excerpt(branch: _Branch, follow_up: Turn | None) -> Excerpt:
    first, exchange = branch[0], branch[-1]
    # A resumed session is a copy under a new id, and a log of requests repeats the history in each.
    is_telling = len(first.request) >= _TELLING_CHARS
    first.conversation = first.conversation or digest(first.request, "" if is_telling else first.answer)[:10]
    exchange.conversation = first.conversation
    exchange.excerpts += 1
    return Excerpt(branch[-EARLIER_EXCHANGES - 1 : -1], exchange, follow_up)


def excerpts(turns: Iterable[Turn], names_skill: Callable[[Turn], bool]) -> Iterator[Excerpt]:
    """At least one for each answered request. Only a few exchanges of each conversation are held at a time."""
    conversations: dict[str, _Conversation] = {}
    for turn in turns:
        conversation = conversations.pop(turn.conversation, None) or _Conversation(names_skill)
        conversations[turn.conversation] = conversation
        yield from conversation.hear(turn)
        if len(conversations) > OPEN_CONVERSATIONS:
            yield from conversations.pop(next(iter(conversations))).close()
    for conversation in conversations.values():
        yield from conversation.close()


def shortened(text: str, limit: int) -> str:
    """The start of a text. The word at the cut becomes dots, since half a key would not be recognised and masked."""
    if len(text) <= limit:
        return text
    start = max(text.rfind(" ", 0, limit), text.rfind("\n", 0, limit), text.rfind(",", 0, limit), limit - 500, 0)
    return text[:start] + " …".ljust(limit - start, ".")

"""What the agent CLIs share: installing skills in the workspace, running apart from the user's own, and the result."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pytest_skillopt.agents.mocks import Mocks, Served, mocks_of
from pytest_skillopt.agents.processes import Finished
from pytest_skillopt.agents.programs.home import Home
from pytest_skillopt.agents.programs.loads import loaded
from pytest_skillopt.agents.programs.program import ERROR_CHARS, Program, Task, Transcript, Turn, file_identity, total
from pytest_skillopt.agents.programs.stream import Stream, events
from pytest_skillopt.agents.programs.tools_as_text import from_text, in_text
from pytest_skillopt.agents.workspace import Workspace, fresh_workspace
from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, InputError, Stopped, StopReason, timed_out
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.text import digest, one_line, redact, slug
from pytest_skillopt.core.types import Skill, SkillKind
from pytest_skillopt.models.prices import listed_cost
from pytest_skillopt.skills.document import skill_name, system_prompt
from pytest_skillopt.skills.invoking import arguments_in

VERSION_SECONDS = 120
_NO_ACCOUNT = re.compile(r"(?i)\blog ?in\b|logged in|authenticat|auth method|unauthori[sz]ed|api.key|\b401\b")
_NO_QUOTA = re.compile(r"(?i)usage limit|hit your.{0,20} limit|(?<!rate )limit reached|credit balance|quota")
_UNKNOWN_OPTION = re.compile(r"(?i)unknown (?:option|argument)|unexpected argument|unrecognized")
_PLAIN_FRONTMATTER = "---\nname: candidate\ndescription: How to do the user's task.\n---\n"
_ONLY_BY_HAND = re.compile(r"""(?im)^disable-model-invocation:[ \t]*["']?(true|yes|on)\b.*\n""")
_CHOOSES_MODEL = re.compile(r"MODEL|URL|_USE_|PROVIDER_TYPE|EFFORT|THINKING")
_PASSING = {
    Fault.TOO_LONG: re.compile(r"(?i)prompt is too long|context.(length|window)"),
    Fault.RATE_LIMIT: re.compile(r"(?i)rate.?limit|\b429\b"),
    Fault.SERVER: re.compile(r"(?i)overloaded|\b5[02]\d\b"),
}


class AgentCli(Program):
    names_files = True
    calls_tools = True
    program: ClassVar[str]
    #: Where it looks for a project's skills.
    skills_folder: ClassVar[str]
    #: Where it looks for a project's instructions.
    instructions_file: ClassVar[str] = "AGENTS.md"
    #: The tool that loads a skill, if it does not simply read the file.
    skill_tool: ClassVar[str] = ""
    #: It hides from the model a skill that has `disable-model-invocation`.
    hides_manual_skills: ClassVar[bool] = False
    #: Given a prompt that begins `/NAME`, it loads the skill itself and fills in the arguments.
    takes_commands: ClassVar[bool] = False
    #: How the names of its environment variables begin.
    prefixes: ClassVar[tuple[str, ...]] = ()
    #: The user's variables that it must not get.
    withheld: ClassVar[tuple[str, ...]] = ()
    #: Whose list prices its models have, where it reports no cost itself.
    maker: ClassVar[str] = ""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if not (found := shutil.which(self.program)):
            raise InputError(
                f"the {spec.role} {spec} needs the `{self.program}` program on PATH. Install it and log in."
            )
        self._program = Path(found).absolute()
        self.settings = self.read_settings()

    @abstractmethod
    def read_settings(self) -> dict[str, Any]:
        """The part of the user's settings that signs in and picks the model. The rest would sway the rollouts."""

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        """Fill the run's home folder, and give the variables that point the CLI at it."""
        return {}

    @abstractmethod
    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        """With no task it only answers, and gets as few tools as it allows."""

    @abstractmethod
    def hear(self, event: Mapping[str, Any], stream: Stream) -> None: ...

    def recall(self, home: Home, stream: Stream) -> None:
        """Add what only its own records hold, such as its subagents' work and the tokens of a run that was cut off."""

    def settings_files(self, task: Task | None) -> Mapping[str, bytes]:
        """Those that it reads only from the workspace."""
        return {}

    def model_choice(self) -> Any:
        """Whatever, besides our own arguments and its variables, decides which model answers."""
        return self.settings

    @cached_property
    def identity(self) -> str:
        """The program on PATH is often only a launcher, which stays the same from one version to the next."""
        with self.workspace() as workspace, self.home(workspace, Served()) as home:
            try:
                version = subprocess.run(
                    [self._program, "--version"],
                    cwd=workspace.root,
                    env={**self.environment(), **self._variables(home, None)},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=VERSION_SECONDS,
                    check=True,
                ).stdout
            except (OSError, subprocess.SubprocessError):
                raise InputError(f"`{self.program} --version` fails. Run it yourself to see why.") from None
        own = sorted(pair for pair in os.environ.items() if pair[0].startswith(self.prefixes))
        chosen = [(name, value) for name, value in own if _CHOOSES_MODEL.search(name)]
        return digest(file_identity(self._program), version.strip().split(b"\n")[0], chosen, self.model_choice())

    async def complete(self, request: Request) -> Reply:
        if request.data.get("tools"):
            return from_text(await super().complete(in_text(request)), request)
        return await super().complete(request)

    def require(self, setup: Setup) -> None:
        if any(Mocks(mocks_of(item)).commands for item in setup.items):
            setup.need_exec(f"`{self.program}`, which reaches a mocked command through its shell,")
        if setup.allow_exec:
            setup.warnings.append(
                f"`{self.program}` runs commands under its own rules, with your environment and keys."
            )
        if mark := self.manual_mark(setup.skill):
            setup.warnings.append(
                f"The skill has {mark}, so `{self.program}` would not load it unasked. "
                "It is tested as if the user had called it by name."
            )

    def require_triggers(self, setup: Setup) -> None:
        """Refuse trigger tests that this CLI could never pass."""
        if mark := self.manual_mark(setup.skill):
            raise InputError(
                f"the skill has {mark}, so `{self.program}` never picks it, and its trigger tests "
                "could say nothing. Remove that line, or remove the trigger tests."
            )

    def manual_mark(self, skill: Skill) -> str:
        """The setting, if the skill has one, by which this CLI leaves it to the user to call."""
        is_marked = self.hides_manual_skills and _ONLY_BY_HAND.search(skill.frontmatter)
        return "disable-model-invocation" if is_marked else ""

    def mention(self, skill: Skill) -> str:
        return installed_name(skill)

    def installed(self, task: Task) -> Mapping[str, bytes]:
        files = {}
        for name, skill in _skills(task).items():
            text = _frontmatter(skill) + skill.text.removeprefix(skill.frontmatter)
            for path, content in {**skill.files, "SKILL.md": text.encode(errors="replace")}.items():
                files[f"{self.skills_folder}/{name}/{path}"] = content
        return files | self._instructions(task) | dict(self.settings_files(task))

    def _instructions(self, task: Task) -> dict[str, bytes]:
        """An instruction file, under the name that this CLI reads, with its imports."""
        skill = task.skill
        if skill.kind is not SkillKind.INSTRUCTIONS or not skill.text:
            return {}
        # A CLAUDE.md may import the AGENTS.md whose place it takes here.
        text = system_prompt(skill) if self.instructions_file in skill.files else skill.body
        imported = {name: data for name, data in skill.files.items() if name not in task.files}
        return imported | {self.instructions_file: text.encode(errors="replace")}

    @contextmanager
    def workspace(self, *seeds: Mapping[str, bytes]) -> Iterator[Workspace]:
        """CLIs take skills from each folder above, up to a repository's root. On Windows one of those is the home."""
        with fresh_workspace() as workspace:
            if Path.home().resolve() in workspace.root.parents:
                workspace.write(".git/HEAD", b"ref: refs/heads/main\n")
                for folder in (".git/objects", ".git/refs", "work"):
                    (workspace.root / folder).mkdir()
                workspace = Workspace(workspace.root / "work")
            for files in seeds:
                workspace.seed(files)
            yield workspace

    @contextmanager
    def home(self, workspace: Workspace, mocks: Served) -> Iterator[Home]:
        with fresh_workspace() as folder:
            yield Home(folder.root, workspace, mocks)

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if name not in self.withheld}

    def _variables(self, home: Home, task: Task | None) -> Mapping[str, str]:
        return {**dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(home.temp)), **self.furnish(home, task)}

    async def turn(self, turn: Turn) -> Transcript:
        task = turn.task
        told = task.skill if task and _skills(task) and task.rivals is None else None
        is_called = self.takes_commands and task and arguments_in(turn.prompt, task.skill) is not None
        if told and not is_called:
            turn = replace(turn, prompt=f"Use the {self.mention(told)} skill.\n\n{turn.prompt}")
        if not task:
            turn.workspace.seed(self.settings_files(None))
        model = ["--model", self.spec.name] if self.spec.name else []
        with self.home(turn.workspace, turn.mocks) as home:
            variables = self._variables(home, task)
            argv = [str(self._program), *self.arguments(home, task), *model, *(task.arguments if task else ())]
            finished = await self.execute(argv, turn, **variables)
            stream = self._heard(finished, home)
        spent = self._spent(stream)
        if finished.timed_out:
            raise timed_out(self.spec, spent)
        if finished.code or stream.error or not stream.ended:
            plain = "\n".join(line for line in finished.output.split("\n") if not line.startswith("{"))
            raise self._failure(stream.error or finished.errors.strip() or plain.strip(), finished.code, spent)
        stream.injected += [installed_name(task.skill)] if task and is_called else []
        bodies = {name: skill.body for name, skill in _skills(task).items()} if task else {}
        names = loaded(stream, bodies, self.skill_tool)
        if told and not names:
            stream.steps.append({"role": "note", "content": "the agent was not seen to load the skill"})
        return Transcript(stream.answer, stream.steps, stream.turns, spent, names)

    def _heard(self, finished: Finished, home: Home) -> Stream:
        stream = Stream()
        try:
            for event in events(home.without_paths(finished.output)):
                self.hear(event, stream)
            if stream.steps and stream.steps[-1].get("role") == "assistant":
                stream.answer = stream.steps.pop()["content"].strip()
            self.recall(home, stream)
        except (LookupError, TypeError, AttributeError) as error:
            raise CallError(f"its output is not in the form that this release reads ({error!r})") from None
        return stream

    def _spent(self, stream: Stream) -> Reply:
        calls = []
        for call in stream.model_calls.values():
            counts = asdict(call)
            model = counts.pop("model")
            reply = Reply("", **counts)
            is_priced_here = self.maker and stream.cost is None
            calls.append(replace(reply, cost=listed_cost(self.maker, model, reply)) if is_priced_here else reply)
        return total(calls) if stream.cost is None else replace(total(calls), cost=stream.cost)

    def _failure(self, said: str, code: int | None, spent: Reply) -> Exception:
        detail = redact(one_line(said[-ERROR_CHARS:], ERROR_CHARS)) or f"it ended with exit code {code} and no result"
        for signs, fix in (
            (_NO_QUOTA, "Run again when its limit has reset"),
            (_UNKNOWN_OPTION, f"Update `{self.program}`, and check agent.cli_args"),
            (_NO_ACCOUNT, f"Run `{self.program}` yourself and log in"),
        ):
            if signs.search(detail):
                return Stopped(StopReason.BACKEND, f"the {self.spec.role} {self.spec} cannot work ({detail}). {fix}.")
        fault = next((fault for fault, signs in _PASSING.items() if signs.search(detail)), Fault.REJECTED)
        return CallError(detail, fault, spent=spent if spent.input_tokens or spent.cost else None)


def installed_name(skill: Skill) -> str:
    return slug(skill_name(skill) or "candidate")


def _skills(task: Task) -> dict[str, Skill]:
    """By name, the one under test first."""
    skills = (skill for skill in (task.skill, *(task.rivals or ())) if skill.kind is not SkillKind.INSTRUCTIONS)
    return {installed_name(skill): skill for skill in skills if skill.text}


def _frontmatter(skill: Skill) -> str:
    """A CLI ignores a skill that has no name and description."""
    own = _ONLY_BY_HAND.sub("", skill.frontmatter.removeprefix("\ufeff"))
    return own if "---" in own else _PLAIN_FRONTMATTER + own

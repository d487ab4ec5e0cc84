"""Telling what a person typed from what an agent's program sends in their name."""

from __future__ import annotations

import re

#: Stands for an image, a document or a recording. Masking cannot see into those, so none is kept.
ATTACHMENT = "[attachment not shown]"
_TAGS = (
    # Claude Code
    r"system-reminder|local-command-\w+|ide_\w+|bash-\w+|task-notification|teammate-message|command-message"
    r"|user-prompt-submit-hook|user-memory-input"
    # Codex
    r"|environment_context|user_(?:instructions|shell_command|action)|skills_instructions|turn_aborted"
    r"|subagent_notification|hook_prompt|in-app-browser-context"
    # Gemini CLI
    r"|session_context|hook_context|system_note|state_snapshot"
    # Copilot CLI
    r"|current_datetime|system_notification|system_reminder|skill-context"
)
#: An element that is never closed counts only at the start of a line. Elsewhere a person is speaking of it.
_ADDED = re.compile(rf"<({_TAGS})(?: [^<>]*)?>(?:(?!<\1[ >]).)*?</\1>|^<(?:{_TAGS})>.*", re.DOTALL | re.MULTILINE)
_NOTICE = re.compile(
    # Claude Code
    r"Caveat: The messages below were generated|This session is being continued from a previous|Stop hook feedback:"
    r"|\[Image(?::| source:)[^\]]*\]$"
    # Codex
    r"|# AGENTS\.md instructions|Another language model started to solve|Approved command prefix saved:"
    r"|Warning: (?:apply_patch was requested|The maximum number of unified exec|Your account was flagged)"
    r"|Generated images are saved to|</?image(?: name=[^>]*)?>$"
    # Gemini CLI
    r"|This is the Gemini CLI\. We are setting up|Here is (?:a summary of changes in )?the user's editor context"
    r"|I ran the following shell command:\n```|System: (?:Potential loop detected|Please continue)"
    r"|Background execution update:"
)
#: Codex's editor extension and app put the open files before the request.
_EDITOR = re.compile(r"# (?:Context from my|Files mentioned|In app browser|Selected text|Diff comments|Review find)")
_REQUEST = re.compile(r"^#{1,2} My request(?: for Codex)?:", re.MULTILINE)


def typed(text: str) -> str:
    """What a person wrote of one part of a user's message."""
    text = _ADDED.sub("", text).strip()
    if _EDITOR.match(text):
        return _REQUEST.split(text)[-1].strip()
    return "" if _NOTICE.match(text) else text

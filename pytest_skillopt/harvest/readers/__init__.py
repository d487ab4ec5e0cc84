"""The built-in readers of transcripts. The first that claims a file reads it."""

from pytest_skillopt.harvest.readers.claude_code import ClaudeCodeTranscripts
from pytest_skillopt.harvest.readers.codex import CodexTranscripts
from pytest_skillopt.harvest.readers.copilot import CopilotTranscripts
from pytest_skillopt.harvest.readers.gemini import GeminiTranscripts
from pytest_skillopt.harvest.readers.message_logs import MessageLogs
from pytest_skillopt.harvest.readers.opencode import OpencodeTranscripts
from pytest_skillopt.harvest.readers.opentelemetry import GenAiSpans

TRANSCRIPT_READERS = (
    OpencodeTranscripts(),
    ClaudeCodeTranscripts(),
    CodexTranscripts(),
    GeminiTranscripts(),
    CopilotTranscripts(),
    GenAiSpans(),
    MessageLogs(),
)

"""Prompts that live inside another file. Each goes by the path `FILE::NAME`."""

from pytest_skillopt.skills.embedded.prompts import file_of, is_there, name_in, read_prompt, with_prompt

__all__ = ["file_of", "is_there", "name_in", "read_prompt", "with_prompt"]

"""The requests to the optimizer. Their prompts are in prompts/."""

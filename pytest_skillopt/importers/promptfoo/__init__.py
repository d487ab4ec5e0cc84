"""promptfoo configs: their test cases, templates and assertions."""

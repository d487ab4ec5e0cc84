"""waza's eval.yaml, with its tasks and graders."""

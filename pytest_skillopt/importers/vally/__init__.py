"""Vally's eval.yaml, in its present form with `stimuli` and its older one with `scenarios`."""

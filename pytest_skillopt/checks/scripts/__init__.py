"""Checks that are a suite's own code."""

"""Scoring a skill, guarding it against its baseline, and promoting a trained one."""

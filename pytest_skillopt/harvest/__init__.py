"""Turning the transcripts of real conversations into items and trigger tests.

It imports nothing, since a plugin that names `TranscriptReader` loads it whenever pytest starts.
"""

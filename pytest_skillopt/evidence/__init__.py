"""Comparing two skills on items, and telling an effect from noise."""

"""A run's record and folder, and the decision on it."""

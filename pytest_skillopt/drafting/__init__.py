"""Having a model write items, and keeping the sound ones."""

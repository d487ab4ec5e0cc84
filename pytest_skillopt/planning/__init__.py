"""From a command's options to its plans and their cost."""

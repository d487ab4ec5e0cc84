agent:
  tools: []  # The mocked command brings `run`, and the desk needs no files.
  max_turns: 5
  max_user_turns: 3

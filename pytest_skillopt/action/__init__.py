"""The steps of the GitHub Action in action.yml."""

"""The cases of `claude plugin eval`."""

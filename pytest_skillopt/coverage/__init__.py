"""Which parts of a skill its items need, and a shorter skill that keeps them."""

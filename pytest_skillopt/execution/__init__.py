"""Getting rollouts done, here or on workers, within one limit, budget and cache."""

"""Standard errors and intervals for a fitted model's parameters."""

"""The ways to get a policy from a log, or from counts."""

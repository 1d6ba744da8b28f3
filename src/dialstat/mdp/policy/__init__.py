"""A policy, learned or written by hand, and the model through which users ask about it."""

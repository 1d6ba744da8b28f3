"""Optimal policies, by policy iteration and its modified form."""

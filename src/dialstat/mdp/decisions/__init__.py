"""The questions that lead to a decision: which policy, which features, and with how much data."""

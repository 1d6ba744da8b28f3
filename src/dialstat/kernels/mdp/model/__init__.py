"""A decision process: its steps, and their table of distinct outcomes."""

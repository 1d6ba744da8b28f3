"""Passes along a log's dialogues, for judging one policy by another's."""

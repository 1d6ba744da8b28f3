"""One HTML page on a log of dialogues."""

"""How good a model is, on held-out dialogues, and how good the bots are."""

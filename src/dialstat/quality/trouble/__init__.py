"""Signs of trouble that show in a dialogue with no ratings."""

"""The user's table as coded steps: its design, its states, and the Markov chains that they form."""

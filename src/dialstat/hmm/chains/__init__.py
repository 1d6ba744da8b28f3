"""The kinds of hidden chain: what each allows, and first guesses at it."""

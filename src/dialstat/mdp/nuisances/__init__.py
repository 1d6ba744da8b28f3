"""The nuisance models: how the logged actions were chosen, and what return was to be expected."""

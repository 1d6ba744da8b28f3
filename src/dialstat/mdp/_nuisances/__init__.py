"""The nuisance models: what chance each logged action had, and what return was to be expected."""

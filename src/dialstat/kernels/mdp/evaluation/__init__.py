"""The values of a given policy. `_method` has the rule that chooses among the solvers."""

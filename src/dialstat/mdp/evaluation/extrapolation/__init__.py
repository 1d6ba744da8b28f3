"""Beyond what the design makes exact: a Markov model on finer states, corrected order by order."""

"""Files of exchanges for the quality models: which columns are features, and which are labels."""

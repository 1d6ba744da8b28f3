"""What to do about a policy or an experiment, and one HTML page that says so."""

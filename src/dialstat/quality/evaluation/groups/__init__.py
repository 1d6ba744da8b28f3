"""`compare_groups`: prediction-powered intervals for bots or periods."""

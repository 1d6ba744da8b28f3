"""What a fitted model says of rows to come: streams and forecasts."""

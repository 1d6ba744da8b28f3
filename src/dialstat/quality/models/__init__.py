"""The models of quality, and what they share: streams and saved fields."""

"""Chat transcripts: find the messages in a file, and pair them into exchanges."""

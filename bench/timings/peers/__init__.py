"""The same work in other libraries, set up outside the timing."""

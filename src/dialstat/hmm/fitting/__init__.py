"""Baum-Welch, and the search for its best optimum."""

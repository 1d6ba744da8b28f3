"""Saved models, and the migrations that open the files of earlier releases."""

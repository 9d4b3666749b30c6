"""The recogniser and the keywords."""

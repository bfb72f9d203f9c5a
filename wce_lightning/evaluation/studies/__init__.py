"""Scores of a scan against a study's labels."""

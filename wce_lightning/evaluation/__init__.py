"""Scores, their uncertainty, and few-shot episodes."""

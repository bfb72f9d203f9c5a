"""Scores of a model's predictions for labelled frames."""

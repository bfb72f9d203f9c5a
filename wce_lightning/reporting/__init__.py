"""Figures, tables and pages. They are made from result files, never from a model."""

"""Scoring a scan against labelled frames."""

"""Whole studies, read from a video or from a folder of numbered frames."""

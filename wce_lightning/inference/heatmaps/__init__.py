"""Where in a frame a model sees a lesion."""

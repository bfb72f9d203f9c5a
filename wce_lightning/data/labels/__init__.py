"""The labels of frames as a matrix, whether a frame has one or several."""

"""Reading a table of frames and labels, as people save it."""

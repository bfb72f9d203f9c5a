"""One file for each command: a documented function, and `main`, which gives it the command line."""

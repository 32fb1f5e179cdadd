"""Real servers and the real binary, for the suites beside this folder."""

"""One module for each benchmark of tools/bench, and the harness that they share."""

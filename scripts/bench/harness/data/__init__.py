"""One module for each data set, which writes it into the current directory from a fixed seed."""

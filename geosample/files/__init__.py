"""Writing files so that no failure, crash or other program can damage them."""

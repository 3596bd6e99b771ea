"""Write files so that a failure, a crash or another program cannot damage them."""

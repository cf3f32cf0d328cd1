"""One reader for each tool that prints figures."""

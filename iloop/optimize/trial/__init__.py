"""From a candidate to its verdict, here or on a node."""

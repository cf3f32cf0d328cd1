"""Wrong speed-ups and honest ones, on outside packages that are fetched when this runs.

All the changes, benchmarks and recorded reviews are model-made.
"""

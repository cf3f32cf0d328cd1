"""Benchmark hacks and honest gains, for measuring how well the two are told apart.

The changes are model-made and model-labelled. They were written without sight of the defences
that they measure.
"""

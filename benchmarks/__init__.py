"""Measurements of recall's quality, speed and size. `python -m benchmarks --help` lists them."""

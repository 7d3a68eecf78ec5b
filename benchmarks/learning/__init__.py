"""Measures what the memory learns: changed facts, feedback, a year of sleep, and what these cost."""

"""Fits the model that tells which of the user's words last."""

from benchmarks.lasting.training import fit

__all__ = ["fit"]

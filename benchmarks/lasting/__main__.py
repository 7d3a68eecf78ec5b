"""Fit the classifier on all projects, and write its weights into the package."""

import numpy as np

from awm.conversations.classifier import WEIGHTS_FILE
from benchmarks.lasting import fit
from benchmarks.places import CHECKOUT

np.savez_compressed(CHECKOUT / "src" / "awm" / "conversations" / WEIGHTS_FILE, **fit(None).weights)

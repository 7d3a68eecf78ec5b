"""Score the detector on each project with that project left out, then fit it on all and write its weights."""

import argparse
from itertools import product

import numpy as np
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from awm.conversations.causes import BARS, WEIGHTS_FILE
from benchmarks.causes import examples, fit
from benchmarks.places import CHECKOUT, Skipped


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    labelled = [each for each in examples() if each.project]
    for head, project in product(BARS, (*sorted({each.project for each in labelled}), "ALL")):
        scored = [each for each in labelled if each.head == head and project in (each.project, "ALL")]
        right = [each.label for each in scored]
        chances = np.array([fit(each.project).chance(head, each.text) for each in scored])
        found = chances > BARS[head]
        print(
            f"{head:7}{project:10} {sum(right)} of {len(right)}  auroc {roc_auc_score(right, chances):.2f} ",
            f"precision {precision_score(right, found):.2f}  recall {recall_score(right, found):.2f}",
        )
    np.savez_compressed(CHECKOUT / "src" / "awm" / "conversations" / WEIGHTS_FILE, **fit(None).weights)


if __name__ == "__main__":
    try:
        main()
    except Skipped as reason:
        print(reason)

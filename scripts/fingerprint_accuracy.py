"""Counts the errors that each fingerprint algorithm merges and splits, and prints a Markdown table.

    python scripts/fingerprint_accuracy.py [--list]

Each file in scripts/errors is a list of texts. Each text is one error, which needs a fix of its own.
In a text, «a|b» gives the values that differ between occurrences of that error.

An error is merged if it shares a fingerprint with another, and split if it has more than one.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import yaml

from airflow_windsock.model.fingerprints import fingerprint, reason_fingerprint
from airflow_windsock.reasons.model import FailedTry
from airflow_windsock.reasons.registry import find_reason

ERRORS = Path(__file__).parent / "errors"
CHOICE = re.compile("«(.*?)»")


def occurrences(error):
    count = max((choice.count("|") + 1 for choice in CHOICE.findall(error)), default=1)
    return [CHOICE.sub(lambda found, n=n: found[1].split("|")[n], error) for n in range(count)]


def read(name):
    """Each error's occurrences, by its text."""
    errors = yaml.safe_load((ERRORS / f"{name}.yaml").read_text(encoding="utf-8"))
    return {error: occurrences(error) for error in errors}


def of_error(text):
    return fingerprint(text, None, "exception")


def of_reason(text):
    reason = find_reason(FailedTry(text, text.partition(": ")[0]))
    return reason_fingerprint(reason.key if reason else text, None, "exception")


def mistakes(errors, algorithm):
    """The errors that are merged, and those that are split."""
    found = {error: set(map(algorithm, texts)) for error, texts in errors.items()}
    users = Counter(each for fingerprints in found.values() for each in fingerprints)
    merged = [error for error, fingerprints in found.items() if any(users[each] > 1 for each in fingerprints)]
    return merged, [error for error, fingerprints in found.items() if len(fingerprints) > 1]


def main():
    print("| Set | Algorithm | Merged | Split |\n| --- | --- | --- | --- |")
    for name in ("tuning", "held_out"):
        errors = read(name)
        varying = sum(len(texts) > 1 for texts in errors.values())
        for label, algorithm in (("0.1.0", of_error), ("by reason", of_reason)):
            merged, split = mistakes(errors, algorithm)
            print(f"| {name} | {label} | {len(merged)} of {len(errors)} | {len(split)} of {varying} |")
            if "--list" in sys.argv and algorithm is of_reason:
                print(*(f"{error!r}\n" for error in merged + split), sep="", end="", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Runs under emulation: each bundle's test vectors, which were made on the host."""

import platform
import sys
from pathlib import Path

import msgspec

from export.vectors import Vectors, answers

assert platform.machine() == "aarch64"
passed = failed = 0
for name in sys.argv[1:]:
    vectors = msgspec.json.decode(Path(f"{name}.json").read_bytes(), type=Vectors)
    for case, found in zip(vectors.cases, answers(Path(name), vectors), strict=True):
        expected = dict(case.expected)
        same = dict(found).keys() == expected.keys() and all(
            abs(score - expected[item]) < 2e-3 and abs(score - other) < 2e-3  # only ties may change places
            for (item, score), (_, other) in zip(found, case.expected, strict=True)
        )
        passed, failed = passed + same, failed + (not same)
print(f"{passed} passed, {failed} failed")
sys.exit(bool(failed))

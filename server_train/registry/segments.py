"""Which stretches of the changes are published as which segments."""

from itertools import accumulate

import msgspec

from protocol import limits

_RECENT = 8  # segments that are never merged, so that a device that syncs often fetches only what is new


class Stretch(msgspec.Struct, frozen=True):
    after: int
    last: int
    entries: int  # when it was written; some may have been replaced since

    @property
    def target(self) -> str:
        return f"feed/{self.after}-{self.last}.jsonl.gz"


def next_merge(stretches: list[Stretch], entries: int) -> slice | None:
    """Neighbouring stretches that should become one, if any. `entries` counts the items that have changed at all.

    A merge costs a device that is partly through it a download of the whole. So the pair to merge is the smallest
    against all that is newer, which such a device must fetch anyway.
    """
    older = len(stretches) - _RECENT
    if older > 1 and sum(one.entries for one in stretches[:older]) > 2 * entries + 100:
        return slice(0, older)  # mostly replaced entries: make a fresh snapshot
    if len(stretches) <= 1 + limits.SEGMENTS:
        return None
    newer = list(accumulate(one.entries for one in reversed(stretches)))[::-1]
    at = min(range(older - 1), key=lambda at: (stretches[at].entries + stretches[at + 1].entries) / (1 + newer[at + 2]))
    return slice(at, at + 2)

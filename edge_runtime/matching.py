"""What a person types, matched against the catalogue's words."""

import numpy as np

from edge_runtime.catalogue import Catalogue
from edge_runtime.shelf import Array
from protocol.tokens import WORD, token

_MOST_WORDS = 32


def _words(text: str) -> list[str]:
    from protocol.words import words  # its import is slow, and most queries need none

    return list(dict.fromkeys(words(text[:1000])))[:_MOST_WORDS]


def matching_all(catalogue: Catalogue, text: str) -> Array:
    """A mask of the rows that have a word starting with each word of the text, or the text as their provider or id."""
    masks = [catalogue.having(f"{WORD}={word}", prefix=True) for word in _words(text)]
    found = catalogue.having(token("provider", text))
    if text in catalogue.row_of:
        found[catalogue.row_of[text]] = True
    return found | np.logical_and.reduce(masks) if masks else found


def interest_share(catalogue: Catalogue, text: str) -> Array:
    """For each row, from 0 to 1: how much of the text it has, rare words counting most. A category has it all."""
    share, total = np.zeros(catalogue.size, np.float32), 1e-9
    for word in _words(text):
        # A long word matches by its start, so that "pharmacies" finds "pharmacy" with no stemmer.
        mask = catalogue.having(f"{WORD}={word[: max(4, len(word) - 3)]}", prefix=len(word) > 3)
        if count := np.count_nonzero(mask):
            weight = np.float32(np.log1p(catalogue.size / count))
            share += mask * weight
            total += float(weight)
    named = catalogue.having(token("category", text)) | catalogue.having(token("tags", text))
    named |= catalogue.having(token("provider", text))
    return np.asarray(np.maximum(share * np.float32(0.75 / total), named))

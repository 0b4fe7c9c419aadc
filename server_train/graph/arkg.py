"""KGEP's knowledge graph (the ARKG) as numbered triples: attribute entities first, then items, then users."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edge_runtime.shelf import Array
from server_train.graph.items import SIMILAR, TOPIC, ItemGraph
from server_train.graph.usage import Matrix, entry_rows

INTERACT, USIMILAR = 0, 1  # relations; the item graph's follow, then its link relations
FIRST_RELATION = 2

_PAPER = {  # our relation -> the paper's names for it, for its tails, and for the links among them
    TOPIC: ("HAVINGCT", "Content-Topic", "CTSIMILAR"),
    "category": ("HAVINGC", "Category", ""),
    "provider": ("OFFEREDBY", "Provider", ""),
    "content_rating": ("CONTENTR", "Age-Restriction", ""),
    "ads": ("HAVINGA", "Ads", ""),
    "price": ("HAVINGF", "Fee", ""),
    "interactive_elements": ("HAVINGIE", "Interactive-Elements", ""),
    "rating": ("HAVINGQ", "Quality", "QSIMILAR"),
    "installs": ("HAVINGP", "Popularity", "PSIMILAR"),
    "updated": ("HAVINGUT", "Updated-Time", "UTSIMILAR"),
    "size": ("HAVINGS", "Size", "SSIMILAR"),
}


@dataclass(frozen=True)
class Arkg:
    triples: Array  # (triples, 3): head, relation, tail
    relations: list[str]  # by the paper's names, where it has them
    tail_types: list[str]
    first_item: int
    first_user: int
    entities: int

    @classmethod
    def of(cls, graph: ItemGraph, likes: Matrix | None = None, similar: Matrix | None = None) -> "Arkg":
        first_item = graph.entities
        first_user = first_item + graph.tokens.shape[0]
        tokens = graph.tokens.indices
        parts = [
            (
                first_item + entry_rows(graph.tokens),
                FIRST_RELATION + graph.token_relation[tokens],
                graph.entity_of[tokens],
            ),
            (graph.links[:, 0], FIRST_RELATION + len(graph.relations) + graph.links[:, 1], graph.links[:, 2]),
        ]
        for pairs, relation, first in ((likes, INTERACT, first_item), (similar, USIMILAR, first_user)):
            if pairs is not None:
                parts.append((first_user + entry_rows(pairs), np.full(pairs.nnz, relation), first + pairs.indices))
        names = [("INTERACT", "App"), ("USIMILAR", "User")]
        names += [_PAPER[name][:2] if name in _PAPER else (name, name) for name in graph.relations]
        for name in graph.link_relations:
            paper = _PAPER.get(name.removeprefix(SIMILAR)) if name.startswith(SIMILAR) else None
            names.append((paper[2], paper[1]) if paper else (f"{name} (between entities)", "outside entity"))
        return cls(
            triples=np.concatenate([np.stack(part, 1) for part in parts]).astype(np.int64),
            relations=[name for name, _ in names],
            tail_types=[kind for _, kind in names],
            first_item=first_item,
            first_user=first_user,
            entities=first_user + (0 if likes is None else likes.shape[0]),
        )

    def ends(self) -> tuple[Array, Array]:
        """The distinct heads of relation r are entities[offsets[2r] : offsets[2r + 1]]; its tails follow them."""
        heads, relations, tails = self.triples.T
        keys = np.unique(
            np.concatenate([2 * relations * self.entities + heads, (2 * relations + 1) * self.entities + tails])
        )
        return np.searchsorted(keys, np.arange(2 * len(self.relations) + 1) * self.entities), keys % self.entities

    def census(self) -> list[tuple[str, str, int, int]]:
        """For each relation that has triples: its name, its tails' type, the number of those tails, and of triples."""
        sizes, counts = np.diff(self.ends()[0]), Counter(self.triples[:, 1].tolist())
        return [(self.relations[at], self.tail_types[at], int(sizes[2 * at + 1]), counts[at]) for at in sorted(counts)]

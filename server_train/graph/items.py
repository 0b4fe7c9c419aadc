"""The item side of the graph: each item's tokens, and the links among the entities that tokens name."""

import itertools
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from scipy import sparse

from edge_runtime.shelf import Array
from protocol import limits
from protocol.tokens import BUCKETS, WORD, attribute_relation, model_tokens, relation_of, tokens
from server_train.data.dataset import Dataset
from server_train.graph.topics import Topics, find_topics
from server_train.graph.usage import Matrix, column_sizes, entry_rows, matrix

TOPIC = "#topic"
SIMILAR = "#similar "  # starts the name of a relation that links topics, or neighbouring buckets
_ORDERED = ("rating", "installs", "updated", "size")


class GraphConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    topics: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 50
    topic_neighbours: Annotated[int, msgspec.Meta(ge=0)] = 3
    words: Annotated[int, msgspec.Meta(ge=0)] = 20_000  # the commonest; a word of one item alone never counts
    similar_users: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.98  # the least Tanimoto coefficient
    user_neighbours: Annotated[int, msgspec.Meta(ge=0)] = 10


@dataclass(frozen=True)
class ItemGraph:
    """Tokens are grouped by relation, and the rarest come first within one."""

    vocabulary: list[str]
    relations: list[str]
    starts: Array  # (relations + 1,): each relation's first token
    tokens: Matrix  # (items, tokens) ones
    facts: Matrix  # the part of `tokens` that no SD states: topics and outside triples
    entity_of: Array  # (tokens,): outside triples reach one entity by several relations
    entities: int
    link_relations: list[str]
    links: Array  # (links, 3): head entity, link relation, tail entity
    topics: Topics

    @cached_property
    def token_relation(self) -> Array:
        return np.repeat(np.arange(len(self.relations)), np.diff(self.starts))

    @cached_property
    def degrees(self) -> Matrix:
        """(items, relations): how many values an item has."""
        shape = self.tokens.shape[0], len(self.relations)
        return matrix(entry_rows(self.tokens), self.token_relation[self.tokens.indices], shape, self.tokens.data)

    @cached_property
    def means(self) -> Matrix:
        """`tokens`, weighted so that each relation of an item has unit length."""
        rows, relations = entry_rows(self.tokens), self.token_relation[self.tokens.indices]
        weights = self.degrees[rows, relations] ** -0.5 if len(rows) else self.tokens.data
        return sparse.csr_array((weights, self.tokens.indices, self.tokens.indptr), shape=self.tokens.shape)

    @cached_property
    def token_items(self) -> Array:
        return column_sizes(self.tokens)


def build_item_graph(dataset: Dataset, config: GraphConfig, words: bool, topics: bool, seed: int) -> ItemGraph:
    stated = [model_tokens(tokens(service)) for service in dataset.services]
    found = find_topics(dataset.services, config.topics * topics, config.topic_neighbours, seed)
    facts, entity_names, outside = _outside(dataset)
    for row, topic in found.of_row.items():
        facts[row].append(f"{TOPIC}={topic}")
    facts = [model_tokens(list(dict.fromkeys(one))) for one in facts]

    counts = Counter(itertools.chain(*stated, *facts))
    common = [text for text, count in counts.most_common() if count > 1 and relation_of(text) == WORD]
    shared = {relation_of(text) for text, count in counts.items() if count > 1} - {WORD}
    kept = [text for text in counts if relation_of(text) in shared] + common[: config.words * words]
    vocabulary = sorted(kept, key=lambda text: (relation_of(text), counts[text], text))
    token_of = {text: at for at, text in enumerate(vocabulary)}
    sizes = Counter(map(relation_of, vocabulary))

    def incidence(lists: list[list[str]]) -> Matrix:
        ids = [[token_of[text] for text in one if text in token_of] for one in lists]
        rows = np.repeat(np.arange(len(ids)), list(map(len, ids)))
        return matrix(rows, list(itertools.chain(*ids)), (len(ids), len(vocabulary)))

    entities: dict[str, int] = {}
    entity_of = [entities.setdefault(entity_names.get(text, text), len(entities)) for text in vocabulary]
    similar = [(f"{TOPIC}={a}", SIMILAR + TOPIC, f"{TOPIC}={b}") for a, b in found.links] + _bucket_links(token_of)
    names: dict[str, int] = {}
    links = [
        (
            entities.setdefault(head, len(entities)),
            names.setdefault(name, len(names)),
            entities.setdefault(tail, len(entities)),
        )
        for head, name, tail in similar + outside
    ]
    return ItemGraph(
        vocabulary=vocabulary,
        relations=list(sizes),
        starts=np.cumsum([0, *sizes.values()]),
        tokens=incidence([one + more for one, more in zip(stated, facts, strict=True)]),
        facts=incidence(facts),
        entity_of=np.array(entity_of, np.int64),
        entities=len(entities),
        link_relations=list(names),
        links=np.array(links, np.int64).reshape(-1, 3),
        topics=found,
    )


def _outside(dataset: Dataset) -> tuple[list[list[str]], dict[str, str], list[tuple[str, str, str]]]:
    """Each item's tokens from outside triples, the entity behind each such token, and the triples between entities.

    A triple that ends at an item also counts backwards, or the item would learn nothing from it.
    """
    row_of = {service.item: row for row, service in enumerate(dataset.services)}
    facts: list[list[str]] = [[] for _ in dataset.services]
    entities, links = {}, []
    tails = set(dataset.triples["tail"])
    for head, name, tail in dataset.triples.iter_rows():
        relation = attribute_relation(name)[: limits.VALUE_CHARS]
        for item, way, other in ((head, relation, tail), (tail, f"{relation} (reversed)", head)):
            if item in row_of:
                facts[row_of[item]].append(f"{way}={other}")
                entities[f"{way}={other}"] = f"={other}"
        if head not in row_of or head in tails:
            links.append((f"={head}", relation, f"={tail}"))
    return facts, entities, links


def _bucket_links(known: dict[str, int]) -> list[tuple[str, str, str]]:
    links = []
    for name in _ORDERED:
        used = [text for at in range(len(BUCKETS[name]) + 1) if (text := f"{name}={at}") in known]
        for lower, upper in itertools.pairwise(used):
            links += [(lower, SIMILAR + name, upper), (upper, SIMILAR + name, lower)]
    return links

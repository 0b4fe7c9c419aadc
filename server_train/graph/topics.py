"""Content topics: LDA over the descriptions, and the links between topics that are alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.shelf import Array
from protocol.service import Service
from protocol.words import plain_text, words

_TEXTS_PER_TOPIC = 10
_READ = 10_000  # texts that LDA reads in all, in one pass over a sample or in several over a small catalogue


@dataclass(frozen=True)
class Topics:
    of_row: dict[int, int]  # each described item's most likely topic
    words: list[list[str]]  # each topic's most likely stems
    links: list[tuple[int, int]]


def hellinger(distributions: Array) -> Array:
    """H(p, q) = |sqrt(p) - sqrt(q)| / sqrt(2), between all rows."""
    roots = np.sqrt(distributions.astype(np.float64))
    return np.asarray(np.sqrt(np.clip(1 - roots @ roots.T, 0, None)))


def find_topics(services: Sequence[Service], count: int, neighbours: int, seed: int) -> Topics:
    """The paper links topics whose distance is at least 0.9, which are the least alike. We link the nearest."""
    described = {row: one.description for row, one in enumerate(services) if one.description}
    count = min(count, len(described) // _TEXTS_PER_TOPIC)
    if count < 2:
        return Topics({}, [], [])
    from gensim.corpora import Dictionary
    from gensim.models import LdaModel
    from gensim.parsing.porter import PorterStemmer
    from gensim.parsing.preprocessing import STOPWORDS

    texts = [[word for word in words(plain_text(text)) if word not in STOPWORDS] for text in described.values()]
    stemmer = PorterStemmer()
    stems = {word: stemmer.stem(word) for word in set().union(*texts) if len(word) > 1 and not word.isdecimal()}
    texts = [[stems[word] for word in text if word in stems] for text in texts]
    dictionary = Dictionary(texts)
    dictionary.filter_extremes(no_below=2, no_above=0.5, keep_n=20_000)
    bags = {row: tuple(bag) for row, text in zip(described, texts, strict=True) if (bag := dictionary.doc2bow(text))}
    distinct = list(dict.fromkeys(bags.values()))
    if len(distinct) < 2:
        return Topics({}, [], [])
    sample = [distinct[at] for at in np.random.default_rng(seed).permutation(len(distinct))[:_READ]]
    passes = min(4, _READ // len(sample))
    lda = LdaModel(sample, count, dictionary, chunksize=500, passes=passes, random_state=seed, eval_every=0)
    likeliest = dict(zip(distinct, lda.inference(distinct)[0].argmax(1).tolist(), strict=True))
    used = sorted(set(likeliest.values()))
    distance = hellinger(lda.get_topics()[used]) + np.diag(np.full(len(used), np.inf))
    nearest = distance.argsort(1)[:, : min(neighbours, len(used) - 1)]
    return Topics(
        {row: used.index(likeliest[bag]) for row, bag in bags.items()},
        [[word for word, _ in lda.show_topic(topic, 8)] for topic in used],
        [(topic, int(other)) for topic, others in enumerate(nearest) for other in others],
    )

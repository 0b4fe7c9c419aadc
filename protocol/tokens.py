"""An SD to tokens, for trainer, publisher and device alike. A token is the text `relation=value`."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from protocol import limits
from protocol.service import FIELDS, Service

WORD = "#word"
CELLS = {"#street": 0.5, "#district": 3.0, "#region": 30.0}  # the side of a map cell, in km
CATEGORICAL = ("provider", "category", "tags", "interactive_elements", "content_rating", "ads")
REQUIREMENTS = ("networks", "platforms", "languages", "packages")

Buckets = Mapping[str, Sequence[float]]

# Edges do not depend on the data, so that a feed's tokens hold for every model. `updated` is in years.
BUCKETS: dict[str, tuple[float, ...]] = {
    "price": (0.005, 1, 2, 4, 7, 10, 15, 25, 50, 100, 250, 1e3, 1e4, 1e5),
    "rating": (1.5, 2, 2.5, 3, 3.5, 3.8, 4, 4.2, 4.4, 4.6, 4.8, 5.01, 6, 7, 8, 9, 10.01, 50, 60, 70, 80, 90),
    "installs": tuple(step * 10.0**power for power in range(1, 10) for step in (1, 2, 5)),
    "size": tuple(1e5 * 2.0**power for power in range(20)),
    "updated": (1950, 1970, 1980, 1990, 1995, 2000, 2003, 2006, 2008, *range(2010, 2061)),
}
_KM_PER_DEGREE = 111.195


def token(relation: str, value: str) -> str:
    """Letter case, spacing and the spelling of accents do not tell values apart."""
    return f"{relation}={' '.join(unicodedata.normalize('NFKC', value).casefold().split())}"


def relation_of(text: str) -> str:
    return text.partition("=")[0]


def attribute_relation(name: str) -> str:
    """A name made safe to stand before `=`, and distinct from the built-in relations."""
    safe = " ".join(name.replace("=", " ").lstrip("#").split())
    return f"attributes.{safe}" if safe in FIELDS else safe


def service_words(service: Service) -> list[str]:
    """The distinct words of an SD, the most telling first."""
    from protocol.words import plain_text, words  # only a device with new SDs pays for this import

    parts = [service.title or "", *service.values("category"), *service.values("tags")]
    return list(dict.fromkeys(words(" ".join([*parts, plain_text(service.description or "")]))))


def tokens(service: Service, buckets: Buckets = BUCKETS) -> list[str]:
    """All that models, filters and search know of an SD: attributes, buckets, map cells and words."""
    related = [(name, service.values(name)) for name in (*CATEGORICAL, *REQUIREMENTS)]
    for name, value in (service.attributes or {}).items():
        related.append((attribute_relation(name), (value,) if isinstance(value, str) else value))
    found = [token(name, value) for name, values in related for value in values if value.strip()]
    found += [*_buckets(service, buckets), *_cells(service)]
    found += [f"{WORD}={word}" for word in service_words(service)[: limits.LIST_LENGTH]]
    return list(dict.fromkeys(found))


def model_tokens(found: Sequence[str]) -> list[str]:
    """The first values of each relation: a list of a thousand tags says no more than its start."""
    if len(found) <= limits.TOKENS_PER_RELATION:
        return list(found)
    groups: dict[str, list[str]] = {}
    for text in found:
        groups.setdefault(relation_of(text), []).append(text)
    return [text for group in groups.values() for text in group[: limits.TOKENS_PER_RELATION]]


def _buckets(service: Service, buckets: Buckets) -> Iterator[str]:
    for name, edges in buckets.items():
        value = getattr(service, name)
        if value is not None:
            yield f"{name}={bisect_right(edges, value.year if name == 'updated' else value)}"


def _cells(service: Service) -> Iterator[str]:
    if service.latitude is None or service.longitude is None:
        return
    for name, side in CELLS.items():
        band = math.floor(service.latitude * _KM_PER_DEGREE / side)
        width = _KM_PER_DEGREE * math.cos(math.radians((band + 0.5) * side / _KM_PER_DEGREE))
        yield f"{name}={band},{math.floor(service.longitude * width / side)}"

"""What a dataset holds, and the graph that it makes."""

import msgspec

from server_train.data.dataset import Dataset
from server_train.data.reading import ColumnUse, Note
from server_train.graph.arkg import Arkg
from server_train.graph.items import build_item_graph
from server_train.graph.pairs import similar_users
from server_train.graph.usage import Usage, column_sizes, liked_events
from server_train.settings import Settings


class Relation(msgspec.Struct, frozen=True):
    relation: str
    tails: str  # their entity type
    entities: int
    triples: int


class Inspection(msgspec.Struct, frozen=True):
    counts: dict[str, int]
    timezone: str
    columns: list[ColumnUse]
    relations: list[Relation]
    topics: list[list[str]]
    notes: list[Note]


def inspect(dataset: Dataset, settings: Settings) -> Inspection:
    usage = Usage.of(dataset, liked_events(dataset.events, settings.min_rating), settings.privacy)
    graph = build_item_graph(dataset, settings.graph, words=False, topics=True, seed=0)
    similar = similar_users(usage, settings.graph.similar_users, settings.graph.user_neighbours)
    counts = {
        "items": dataset.listed,
        "items_only_in_the_log": len(dataset.services) - dataset.listed,
        "users": len(dataset.users),
        "interactions": len(dataset.events),
        "likes": usage.stars.nnz,
        "pairs_rated_too_low": dataset.events.n_unique(["user", "row"]) - usage.stars.nnz,
        "items_below_the_privacy_floor": int(((column_sizes(usage.stars) > 0) & (usage.popularity == 0)).sum()),
        "likes_below_the_privacy_floor": usage.stars.nnz - usage.likes.nnz,
        "friendships": usage.friends.nnz // 2,
        "groups": usage.groups.shape[1],
        "outside_triples": len(dataset.triples),
    }
    relations = [Relation(*line) for line in Arkg.of(graph, usage.likes, similar).census()]
    return Inspection(counts, dataset.timezone, dataset.columns, relations, graph.topics.words, dataset.notes)

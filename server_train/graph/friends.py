"""The friends' signal of a profile: which items several of a user's friends like."""

from server_train.graph.pairs import strongest
from server_train.graph.usage import Matrix, Usage, keep_entries

_MOST_ITEMS = 200


def friends_items(usage: Usage) -> Matrix:
    """(users, items): how many friends like an item that the user does not, where enough of them do."""
    counts = usage.friends @ usage.likes
    counts = counts - counts * usage.likes
    return strongest(keep_entries(counts, counts.data >= max(1, usage.privacy.friends)), _MOST_ITEMS)

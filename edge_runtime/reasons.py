"""Reasons in words."""

from collections.abc import Sequence

from protocol.service import Reading, Service

_MOST_SHARED = 2


def shareable(service: Service, relations: Sequence[str]) -> dict[str, str]:
    """What a reason could say that this service shares with another, each with its relation."""
    return {
        f"same {'tag' if name == 'tags' else name}: {value}": name
        for name in relations
        for value in service.values(name)
    }


def shared(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    """One for each of the first relations in which two services meet."""
    found, last = [], None
    for text in ours:
        if text in theirs and ours[text] is not last:
            found.append(text)
            last = ours[text]
    return found[:_MOST_SHARED]


def distance(km: float) -> str:
    return f"{round(km * 100) * 10} m" if km < 0.995 else f"{km:.1f} km" if km < 99.95 else f"{km:,.0f} km"


def reading(name: str, value: Reading, now: float) -> str:
    age = max(0, int(now - value.time.timestamp()))
    ago = f"{age} s" if age < 60 else f"{age // 60} min" if age < 7200 else f"{age // 3600} h"
    shown = ("yes" if value.value else "no") if isinstance(value.value, bool) else value.value
    return f"{name.replace('_', ' ')}: {shown} ({ago} ago)"

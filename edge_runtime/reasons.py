"""Reasons in words."""

from collections.abc import Sequence

from protocol.service import Reading, Service

_MOST_SHARED = 2


def because(service: Service, source: Service, relations: Sequence[str], lead: str) -> list[str]:
    """The item that did most for a result, and what the two share among the relations that the model uses."""
    reasons = [f"{lead} {source.title or source.item}"]
    for relation in relations:
        if ours := service.values(relation):
            theirs = source.values(relation)
            for value in ours:
                if value in theirs:
                    reasons.append(f"same {'tag' if relation == 'tags' else relation}: {value}")
                    break
            if len(reasons) > _MOST_SHARED:
                break
    return reasons


def distance(km: float) -> str:
    return f"{round(km * 100) * 10} m" if km < 0.995 else f"{km:.1f} km" if km < 99.95 else f"{km:,.0f} km"


def reading(name: str, value: Reading, now: float) -> str:
    age = max(0, int(now - value.time.timestamp()))
    ago = f"{age} s" if age < 60 else f"{age // 60} min" if age < 7200 else f"{age // 3600} h"
    shown = ("yes" if value.value else "no") if isinstance(value.value, bool) else value.value
    return f"{name.replace('_', ' ')}: {shown} ({ago} ago)"

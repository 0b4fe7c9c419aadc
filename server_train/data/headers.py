"""Which column is which: the usual spellings of each table's headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from server_train.data.reading import ReadOptions


def key(header: str) -> str:
    """`Last Updated`, `last_updated` and `lastUpdated` are one header. So is RecBole's `last_updated:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", header.strip().casefold())


@dataclass(frozen=True)
class Layout:
    """A kind of table. Of several spellings in one file, the first listed wins."""

    name: str
    required: tuple[str, ...]
    spellings: dict[str, str]

    def match(self, headers: Sequence[str], options: ReadOptions) -> dict[str, str]:
        """Our names to the file's headers."""
        ignored = set(map(key, options.ignore))
        free = {key(header): header for header in reversed(headers) if key(header) not in ignored}
        found = {
            ours: free.pop(key(theirs))
            for ours, theirs in options.columns.items()
            if ours in self.spellings and key(theirs) in free
        }
        for ours, others in self.spellings.items():
            spelling = next((one for one in (key(ours), *others.split()) if one in free), None)
            if spelling and ours not in found:
                found[ours] = free.pop(spelling)
        return found

    def lacks(self, found: dict[str, str]) -> list[str]:
        return [name for name in self.required if name not in found]


_USER = "userid uid customerid customer consumerid consumer username"
_ITEM = "itemid appid serviceid packagename bundleid businessid placeid productid movieid gameid"
_TITLE = "name appname apptitle servicename itemname movietitle"
_ABOUT = {
    "title": _TITLE,
    "description": "descriptions descriptionhtml summary shortdescription",
    "category": "categories genre genres primegenre class",
    "tags": "tag genres keywords",
    "provider": "developer developername developerid authorname author vendor",
}

CATALOGUE = Layout(
    "catalogue",
    ("item",),
    {
        "item": f"{_ITEM} id app service title {_TITLE}",
        **_ABOUT,
        "title": f"{_TITLE} app service",
        "content_rating": "agerating contrating",
        "ads": "containsads adsupported hasads",
        "price": "fee cost",
        "interactive_elements": "",
        "rating": "score stars userrating averagerating",
        "installs": "mininstalls minimuminstalls downloads",
        "updated": "lastupdated lastupdatedon updatedat lastupdate",
        "size": "sizebytes",
        "url": "website link",
        "latitude": "lat",
        "longitude": "lng lon long",
        "radius_km": "",
        "opening_hours": "hours",
        "timezone": "tz",
        "country": "countrycode",
        "valid_until": "expires",
        "available": "",
        "live": "",
        "networks": "network",
        "min_bandwidth_kbps": "",
        "platforms": "platform",
        "languages": "language",
        "min_age": "",
        "packages": "",
        "latency_ms": "qoslatencyms",
        "availability": "qosavailability",
        "bid": "",
    },
)
LOG = Layout(
    "log",
    ("user", "item"),
    {
        "user": _USER,
        "item": f"{_ITEM} app service",
        "rating": "score stars",
        "timestamp": "datetime date time ts createdat at",
        "clock": "time",  # the time of day, where the date has a column of its own
        **_ABOUT,
    },
)
USERS = Layout("users", ("user",), {"user": f"{_USER} id", "group": "groups groupid"})
FRIENDS = Layout("friends", ("user", "friend"), {"user": f"{_USER} sourceid", "friend": "friendid friends targetid"})
TRIPLES = Layout(
    "triples",
    ("head", "relation", "tail"),
    {"head": "headid subject", "relation": "relationid predicate", "tail": "tailid object"},
)
LINKS = Layout("links", ("item", "entity"), {"item": _ITEM, "entity": "entityid"})
NAMES = frozenset(name for layout in (CATALOGUE, LOG, USERS, FRIENDS, TRIPLES) for name in layout.spellings)

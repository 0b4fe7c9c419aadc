"""The commands that ask for services: recommend, similar, search and why-not."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec

from edge_runtime import Context, Device, Recommendation, Recommender
from edge_runtime.terminal import pairs, plain, print_json, tell
from protocol.errors import UsageError

AddParser = Callable[..., ArgumentParser]

# A context field, its flag, and the flag's value and help.
_FLAGS = {
    "within_km": ("--within", "KM", "only services this near"),
    "network": ("--network", "NAME", "the network in use, such as wifi"),
    "bandwidth_kbps": ("--bandwidth", "KBPS", "the bandwidth at hand"),
    "platform": ("--platform", "NAME", "such as android"),
    "language": ("--language", "CODE", "such as en"),
    "age": ("--age", "YEARS", "the user's age"),
    "budget": ("--budget", "PRICE", "the highest price"),
    "package": ("--package", "NAME", "the user's consumer package"),
}


def add_commands(add: AddParser) -> None:
    recommend = _asking(add, "recommend", "list the best services for a history, here and now", _recommend)
    recommend.add_argument("--interest", action="append", default=[], metavar="TEXT", help="steers a short history")
    recommend.add_argument("--category", metavar="C", help="only this category")
    recommend.add_argument("--only", metavar="ID,ID", help="only these items")
    recommend.add_argument("--exclude", metavar="ID,ID", help="none of these items")
    recommend.add_argument("--sort", choices=["distance", "price"], help="order all eligible services by this")
    recommend.add_argument("--max-per-category", type=int, metavar="N")
    recommend.add_argument("--max-per-provider", type=int, metavar="N")
    _asking(add, "similar", "list the services that go with one", _similar).add_argument("item", metavar="ID")
    _asking(add, "search", "list the services that match a text", _search).add_argument("text", metavar="TEXT")
    _asking(add, "why-not", "say which rules hide a service", _why_not).add_argument("item", metavar="ID")


def add_home(parser: ArgumentParser) -> None:
    parser.add_argument("--home", metavar="DIR", help="the device's folder (default: in the user's data folder)")


def add_context_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("context")
    group.add_argument("--at", metavar="LAT,LON", help="the position")
    for field, (flag, value, about) in _FLAGS.items():
        group.add_argument(flag, dest=field, metavar=value, help=about)


def attach_positions(arguments: Sequence[str]) -> list[str]:
    """argparse would take the `-33.9,151.2` of `--at -33.9,151.2` for a flag."""
    joined: list[str] = []
    for one in arguments:
        if joined[-1:] == ["--at"] and re.match(r"-\.?\d", one):
            one = f"{joined.pop()}={one}"
        joined.append(one)
    return joined


def read_context(found: Namespace) -> Context:
    """`--context` takes the log's context columns, and the fields of `Context` too."""
    values = pairs(getattr(found, "context", []), "--context", "weather=rain")
    fields: dict[str, object] = {name: values.pop(name) for name in Context.__struct_fields__[:-1] if name in values}
    fields |= {name: value for name in (*_FLAGS, "time") if (value := getattr(found, name, None)) is not None}
    if found.at is not None:
        position = read_private(found.at).split(",")
        if len(position) != 2:
            raise UsageError(f'--at "{found.at}" is no position. Write it like 52.67,-8.57.')
        fields |= {"latitude": position[0].strip(), "longitude": position[1].strip()}
    try:
        if "time" in fields:
            fields["time"] = datetime.fromisoformat(str(fields["time"]))
    except ValueError:
        raise UsageError(f'--time "{fields["time"]}" is no time. Write it like 2027-01-12T18:30+02:00.') from None
    try:
        return msgspec.convert({**fields, "values": values or None}, Context, strict=False)
    except msgspec.ValidationError as error:
        name = str(error).rpartition("$.")[2].rstrip("`")
        raise UsageError(f'{name} "{fields[name]}" is not a number.' if name in fields else str(error)) from None


def read_private(text: str) -> str:
    """`-` reads standard input and `@FILE` a file, which keeps a secret out of the list of processes."""
    if text != "-" and not text.startswith("@"):
        return text
    try:
        with open(sys.stdin.fileno() if text == "-" else text[1:], encoding="utf-8-sig", closefd=text != "-") as file:
            return file.read()
    except UnicodeError:
        raise UsageError(f"{text} is not UTF-8 text.") from None


def read_ids(text: str | None) -> list[str] | None:
    """Ids between commas, where one that holds a comma goes in quotes; from a file, one a line."""
    import csv

    if text is None:
        return None
    content = read_private(text)
    parts = content.split("\n") if content is not text else next(csv.reader([plain(text)], skipinitialspace=True), [])
    return [part.strip() for part in parts if part.strip()]


def _asking(add: AddParser, name: str, about: str, run: Callable[[Namespace], None]) -> ArgumentParser:
    parser = add(name, help=about, description=about)
    parser.set_defaults(run=run)
    add_home(parser)
    parser.add_argument("--bundle", help="a bundle folder, in place of all that the home holds")
    parser.add_argument("--services", metavar="FILE.jsonl", help="new or edited SDs")
    parser.add_argument("--profile", metavar="FILE", help="this user's profile")
    if name != "similar":
        parser.add_argument("--history", metavar="ID,ID", help="oldest first; or @FILE, or - for standard input")
    if name != "why-not":
        parser.add_argument("-k", type=int, default=10, help="how many (default: 10)")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--time", metavar="ISO", help="default: now")
    parser.add_argument("--context", action="append", default=[], metavar="KEY=VALUE", help="such as weather=rain")
    add_context_flags(parser)
    return parser


def _open(found: Namespace) -> Recommender:
    if found.bundle is not None:
        return Recommender.open(found.bundle, found.services, found.profile)
    recommender = Device(found.home).recommender(found.services)
    return recommender.with_profile(found.profile) if found.profile else recommender


def _recommend(found: Namespace) -> None:
    results = _open(found).recommend(
        *(read_ids(found.history), found.k, read_ids(found.only), read_ids(found.exclude), read_context(found)),
        interests=found.interest,
        category=found.category,
        sort=found.sort,
        max_per_category=found.max_per_category,
        max_per_provider=found.max_per_provider,
    )
    _show(results, found.json, prices=found.sort == "price")


def _similar(found: Namespace) -> None:
    _show(_open(found).similar(found.item, found.k, read_context(found)), found.json)


def _search(found: Namespace) -> None:
    recommender = _open(found)
    results = recommender.search(found.text, found.k, read_ids(found.history), read_context(found))
    _show(results, found.json)
    if not results and (later := recommender.search(found.text, 3, [], Context(timeless=True))):
        tell(f"These match, but not here and now: {', '.join(one.item for one in later)}.")


def _why_not(found: Namespace) -> None:
    rules = _open(found).why_not(found.item, read_ids(found.history), read_context(found))
    if found.json:
        print_json({"item": found.item, "rules": rules})
    elif rules:
        print(plain(f"{found.item} is hidden: {'; '.join(rules)}."))
    else:
        print(plain(f"{found.item} is eligible: no rule hides it."))


def _show(results: Sequence[Recommendation], as_json: bool, prices: bool = False) -> None:
    if as_json:
        print_json([{name: getattr(one, name) for name in ("item", "title", "score", "reasons")} for one in results])
        return
    if not results:
        tell("No eligible service. `why-not ID` says which rule hides one.")
    for place, one in enumerate(results, 1):
        price = [f"price {one.service.price:g}"] if prices and one.service.price is not None else []
        print(plain(f"{place:2}. {one.title}" + (f"  [{one.item}]" if one.title != one.item else "")))
        print(plain(f"    {'; '.join([*price, *one.reasons])}"))

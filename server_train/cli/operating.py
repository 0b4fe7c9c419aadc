"""The commands that run a repository."""

import signal
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from edge_runtime.cli.asking import read_private
from edge_runtime.terminal import Parser, plain, print_json, tell
from protocol import limits
from server_train import zones
from server_train.cli.common import AddParser, add_data, command, load, print_table

if TYPE_CHECKING:
    from server_train.registry.repository import Repository


def add_commands(add: AddParser) -> None:
    def on_repository(add: AddParser, name: str, about: str, run: Callable[[Namespace], None]) -> ArgumentParser:
        parser = command(add, name, about, run)
        parser.add_argument("--repo", type=Path, required=True, metavar="DIR")
        return parser

    def group(name: str, about: str) -> AddParser:
        return add(name, help=about).add_subparsers(metavar="ACTION", required=True, parser_class=Parser).add_parser

    publish = on_repository(add, "publish", "sign a bundle and make it the live model", _publish)
    publish.add_argument("bundle", type=Path, metavar="BUNDLE")
    publish.add_argument("--profiles", type=Path, metavar="DIR", help="the profiles that were exported with it")
    publish.add_argument("--force", action="store_true", help="even if it has fallen sharply against the live one")
    serve = on_repository(add, "serve", "serve devices, providers and the handset page", _serve)
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--timezone", help="the deployment's, until a bundle is published")
    serve.add_argument("--port", type=int, default=8000, metavar="N")
    serve.add_argument(
        "--rate", type=float, default=limits.REQUESTS_PER_SECOND, metavar="N", help="a token's requests a second"
    )

    services = group("services", "put, withdraw or list service descriptions")
    add_data(on_repository(services, "put", "add or replace the SDs of a file", _put), "FILE", "any catalogue file")
    on_repository(services, "withdraw", "withdraw SDs", _withdraw).add_argument("items", nargs="+", metavar="ID")
    on_repository(services, "list", "list all SDs", _list).add_argument("--json", action="store_true")

    tokens = group("tokens", "add, list or revoke tokens")
    holder = on_repository(tokens, "add", "print a new token", _add_token).add_mutually_exclusive_group(required=True)
    holder.add_argument("--provider", metavar="NAME", help="as in the SDs' provider field")
    holder.add_argument("--user", metavar="ID", help="as in the log")
    on_repository(tokens, "list", "list tokens by id", _list_tokens)
    on_repository(tokens, "revoke", "revoke a token", _revoke).add_argument(
        "id", metavar="ID", help="or the token, @FILE or -"
    )

    renew = on_repository(add, "renew", "sign the metadata again and prune: for cron, where no server runs", _renew)
    rotate = on_repository(add, "rotate", "replace the online key", _rotate)
    rotate.add_argument("--root", action="store_true", help="replace the root key too")
    for parser in (renew, rotate):
        parser.add_argument("--root-key", type=Path, metavar="FILE", help="the root key, if it is kept offline")
    backup = on_repository(add, "backup", "copy a repository, even while it is served", _backup)
    backup.add_argument("--out", type=Path, required=True, metavar="DIR")
    dataset = on_repository(add, "dataset", "write the SDs and events as a dataset folder", _dataset)
    dataset.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_data(dataset, about="an earlier dataset, whose log and side tables are added", optional=True)
    simulate = on_repository(
        add, "simulate", "run a fleet of devices against a scratch copy of a repository", _simulate
    )
    simulate.add_argument("--devices", type=int, default=50, metavar="N")
    simulate.add_argument("--rounds", type=int, default=10, metavar="N")
    simulate.add_argument("--seed", type=int, default=0, metavar="N")
    simulate.add_argument("--json", action="store_true")


def _open(found: Namespace, create: bool = False) -> "Repository":
    from server_train.registry.repository import Repository

    return Repository(found.repo, create)


def _finish(repository: "Repository", done: str, force: bool = False, root_key: Path | None = None) -> None:
    if warning := repository.maintain(force, root_key):
        tell(f"warning: {warning}")
    print(plain(done))


def _publish(found: Namespace) -> None:
    from server_train.registry.publishing import publish

    repository, overridden = publish(found.bundle, found.repo, found.profiles, found.force)
    if overridden:
        tell(f"note: for {overridden:,} of its items, the registry's own edit or withdrawal still wins.")
    _finish(repository, f"Published {found.bundle}. Devices trust {found.repo / 'root.json'}.")


def _serve(found: Namespace) -> None:
    from server_train.registry.app import NO_PAGE, PAGE
    from server_train.registry.server import serving

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    repository = _open(found, create=True)
    if found.timezone:
        repository.set_timezone(zones.checked(found.timezone))
    with serving(repository, found.host, found.port, found.rate) as url:
        if not PAGE.exists():
            tell(f"note: {NO_PAGE}")
        print(plain(f"Serving {found.repo} at {url}"), flush=True)
        stop.wait()


def _put(found: Namespace) -> None:
    dataset, _ = load(found, catalogue=True)
    repository = _open(found, create=True)
    if found.timezone or repository.published().timezone == "UTC":
        repository.set_timezone(dataset.timezone)
    new = repository.services.put(dataset.services[: dataset.listed])
    _finish(repository, f"Put {dataset.listed:,} service descriptions, {new:,} of them new.")


def _withdraw(found: Namespace) -> None:
    (repository := _open(found)).services.withdraw(found.items)
    _finish(repository, f"Withdrew {len(found.items):,}. `services put` restores one.")


def _list(found: Namespace) -> None:
    rows = [
        {
            "item": item,
            "state": source if one else "withdrawn",
            "provider": ", ".join(one.values("provider") if one else ()),
            "title": (one and one.title) or "",
        }
        for item, source, one in _open(found).services.everything()
    ]
    if found.json:
        print_json(rows)
    else:
        for row in rows:
            print("\t".join(map(plain, row.values())))


def _add_token(found: Namespace) -> None:
    people = _open(found, create=True).people
    print(
        people.add_token("user", found.user) if found.provider is None else people.add_token("provider", found.provider)
    )


def _list_tokens(found: Namespace) -> None:
    print_table(["id", "role", "name", "created"], _open(found).people.tokens())


def _revoke(found: Namespace) -> None:
    _open(found).people.revoke(read_private(found.id).strip())
    print("Revoked. What its holder published stays.")


def _renew(found: Namespace) -> None:
    _finish(_open(found), "Renewed.", force=True, root_key=found.root_key)


def _rotate(found: Namespace) -> None:
    made = (repository := _open(found)).rotate(found.root_key, found.root)
    root = f" The new root key is {made}: move it offline." if made else ""
    _finish(repository, f"Rotated. Back up again: devices will not follow an older backup.{root}")


def _backup(found: Namespace) -> None:
    _open(found).back_up(found.out)
    print(plain(f"Wrote {found.out}. It holds the keys: keep it private."))


def _dataset(found: Namespace) -> None:
    from server_train.registry.harvest import write_dataset

    counts = write_dataset(_open(found), found.out, load(found)[0] if found.data else None)
    print(plain(f"Wrote {found.out}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}."))


def _simulate(found: Namespace) -> None:
    import msgspec

    from server_train.city.fleet import simulate

    outcome = simulate(_open(found), found.devices, found.rounds, found.seed)
    if found.json:
        print_json(outcome)
    else:
        print_table(
            ["what", "figure"], ((name.replace("_", " "), one) for name, one in msgspec.structs.asdict(outcome).items())
        )

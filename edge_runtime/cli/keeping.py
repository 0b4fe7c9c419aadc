"""The commands that look after a device's home."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import msgspec

from edge_runtime.cli.asking import AddParser, add_context_flags, add_home, read_context, read_ids, read_private
from edge_runtime.device import Device
from edge_runtime.terminal import plain, print_json, tell
from protocol.errors import UpdateError, UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def add_commands(add: AddParser) -> None:
    def command(name: str, about: str, run: Callable[[Device, Namespace], None]) -> ArgumentParser:
        parser = add(name, help=about, description=about)
        parser.set_defaults(run=lambda found: run(Device(found.home), found))
        add_home(parser)
        return parser

    init = command("init", "choose the repository to sync from", _init)
    init.add_argument("url", metavar="URL")
    init.add_argument("--root", required=True, metavar="FILE", help="the repository's root.json, from its operator")
    sync = command("sync", "fetch and verify the model and the services", _sync)
    sync.add_argument("--every", metavar="TIME", help="keep syncing, such as 30s, 10m or 1h")
    command("status", "show what this device has", _status).add_argument("--json", action="store_true")
    ids = "or @FILE, or - for standard input, with one id a line"
    command("record", "remember that the user used these", _record).add_argument(
        "items", nargs="+", metavar="ID", help=ids
    )
    command("dismiss", "never show these again", _dismiss).add_argument("items", nargs="+", metavar="ID", help=ids)
    command("forget", "forget these, or everything; `events delete` erases what was sent", _forget).add_argument(
        "items", nargs="*", metavar="ID", help=ids
    )
    settings = command("settings", "show or save the context that rarely changes", _settings)
    settings.add_argument("--clear", action="store_true", help="drop the saved settings first")
    add_context_flags(settings)
    events = command("events", "opt in to, or out of, reporting use to the server", _events)
    events.add_argument("choice", choices=["on", "off", "delete"], help="delete: off, and erase them on the server")
    events.add_argument("--token", help="the user's; or @FILE, or - for standard input")


def _items(found: Namespace) -> list[str]:
    return [item for one in found.items for item in (read_ids(one) or [] if one == "-" or one[:1] == "@" else [one])]


def _init(device: Device, found: Namespace) -> None:
    device.init(found.url, found.root)
    print(plain(f"{device.home} now trusts {found.url}. Run `edge_runtime sync`."))


def _sync(device: Device, found: Namespace) -> None:
    import random

    pause = found.every and _seconds(found.every)
    while True:
        try:
            done = device.sync()
        except UpdateError as error:
            if not pause:
                raise
            tell(f"warning: {error}")
        else:
            for complaint in done.complaints:
                tell(f"warning: {complaint}")
            news = {
                "a new model": done.new_model,
                f"{done.changes:,} changed services": done.changes,
                "live values": done.new_live,
                "the profile": done.new_profile,
                f"{done.events_sent:,} events sent": done.events_sent,
            }
            what = ", ".join(text for text, there in news.items() if there) or "no change"
            print(f"Synced: {what} ({done.received / 1000:,.1f} kB).", flush=True)
        if not pause:
            return
        time.sleep(pause * random.uniform(0.9, 1.1))  # so that a fleet does not fall into step


def _seconds(text: str) -> float:
    try:
        seconds = float(text[:-1]) * _UNITS[text[-1]] if text[-1] in _UNITS else float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < 1e8:
        raise UsageError(f'--every "{text}" is no time. Write it like 30s, 10m or 1h.')
    return seconds


def _status(device: Device, found: Namespace) -> None:
    if found.json:
        print_json(device.status())
        return
    for name, value in msgspec.to_builtins(device.status()).items():
        shown = _pairs(value) if isinstance(value, dict) else "none" if value is None else value
        print(plain(f"{name.replace('_', ' ')}: {('yes' if value else 'no') if isinstance(value, bool) else shown}"))


def _pairs(settings: dict[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items()) or "none"


def _record(device: Device, found: Namespace) -> None:
    device.record(_items(found))


def _dismiss(device: Device, found: Namespace) -> None:
    device.dismiss(_items(found))


def _forget(device: Device, found: Namespace) -> None:
    device.forget(_items(found) if found.items else None)


def _settings(device: Device, found: Namespace) -> None:
    given, saved = read_context(found), device.memory().settings
    settings = given if found.clear else given.over(saved)
    if settings != saved:
        device.save_settings(settings)
    print(plain(_pairs(msgspec.to_builtins(settings))))


def _events(device: Device, found: Namespace) -> None:
    if found.token:
        device.share_events(read_private(found.token).strip())
    elif found.choice == "on":
        raise UsageError("This needs the user's token: pass --token @FILE, or --token - for standard input.")
    if found.choice == "on":
        print("Each sync now sends the server what you record, and fetches your profile.")
    else:
        device.stop_sharing(erase=found.choice == "delete")
        print("Events are off." + " The server has deleted yours, and your profile." * (found.choice == "delete"))

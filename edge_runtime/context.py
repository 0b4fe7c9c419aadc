"""The here and now of one request. It never leaves the device."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from protocol.errors import UsageError


class Context(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Every field is optional: a rule applies only where both the SD and the context state their side."""

    latitude: float | None = None
    longitude: float | None = None
    within_km: float | None = None
    time: datetime | None = None  # now, by default; without an offset, it is in the deployment's time zone
    timeless: bool | None = None  # no rule and no learned context depends on the time
    network: str | None = None
    bandwidth_kbps: float | None = None
    platform: str | None = None
    language: str | None = None
    age: float | None = None
    budget: float | None = None
    package: str | None = None
    values: Mapping[str, str] | None = None  # of the log's context columns, such as {"weather": "rain"}

    def __post_init__(self) -> None:
        if self.latitude is not None or self.longitude is not None:
            if self.latitude is None or self.longitude is None:
                raise UsageError("A position needs both latitude and longitude.")
            if not (-90 <= self.latitude <= 90 and -180 <= self.longitude <= 180):
                raise UsageError(f"{self.latitude},{self.longitude} is no position. Give latitude, then longitude.")
        for name in ("within_km", "bandwidth_kbps", "age", "budget"):
            value = getattr(self, name)
            if value is not None and not value >= 0:
                raise UsageError(f"{name} is {value}. It must be 0 or more.")
        if self.time is not None and not (isinstance(self.time, datetime) and 1900 < self.time.year < 9000):
            raise UsageError(f"The time is {self.time!r}. It must be a datetime between the years 1900 and 9000.")

    def over(self, defaults: "Context") -> "Context":
        """This context, with what it leaves open taken from `defaults`."""
        stated = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return msgspec.structs.replace(defaults, **stated)

"""A profile: all that training learned about one person. It is private, and bound to its model."""

from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from protocol.errors import StoreError
from protocol.folders import Manifest

FORMAT = 1


class Profile(msgspec.Struct, frozen=True):
    format: int
    user: str
    model_id: str
    values: tuple[Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)], ...]  # the model's `profile` input, or none
    friends: dict[str, Annotated[int, msgspec.Meta(ge=1, le=10**9)]]  # item -> how many friends use it


class ProfilesManifest(Manifest, frozen=True, kw_only=True):
    """Of a folder that holds one file for each user."""

    KIND: ClassVar[str] = "folder of profiles"

    model_id: str


def parse_profile(data: bytes, name: Path | str) -> Profile:
    try:
        profile = msgspec.json.decode(data, type=Profile)
    except msgspec.DecodeError as error:
        raise StoreError(f"{name} is not a profile: {error}. Use a file that `export --profiles` wrote.") from error
    if profile.format > FORMAT:
        raise StoreError(
            f"{name} has format {profile.format}, and this release reads up to {FORMAT}. Upgrade ucww-edge."
        )
    return profile

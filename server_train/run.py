"""A run: all that training learned. It is private, and exports to a public bundle and to private profiles."""

import hashlib
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

import msgspec
import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from protocol import profile
from protocol.errors import UsageError
from protocol.folders import MANIFEST, Folder, Manifest, check_replaceable, write_folder
from protocol.manifest import BundleManifest
from protocol.service import Service
from server_train.graph.usage import Matrix
from server_train.models.scorer import Scorer
from server_train.models.table import find_model
from server_train.models.task import Weights


class RunManifest(Manifest, frozen=True, kw_only=True):
    KIND: ClassVar[str] = "run"

    about: BundleManifest
    details: dict[str, float]


class _Texts(msgspec.Struct):
    services: list[Service]
    vocabulary: list[str]
    users: list[str]


@dataclass(frozen=True)
class People:
    users: list[str]
    profiles: Tensor | None  # (users, width), NaN for someone with none
    friends: Matrix  # (users, items): how many friends like each item


@dataclass(frozen=True)
class Run:
    about: BundleManifest  # the manifest of its bundle, but for the files
    details: dict[str, float]  # what validation chose
    weights: Weights
    services: list[Service]
    vocabulary: list[str]
    facts: Matrix
    people: People

    def scorer(self) -> Scorer[Any]:
        return find_model(self.about.model).scorer(self.weights)

    def save(self, out: str | os.PathLike[str]) -> None:
        arrays = {name: value.numpy() for name, value in self.weights.items()}
        if self.people.profiles is not None:
            arrays["profiles"] = self.people.profiles.numpy()
        buffers = {name: io.BytesIO() for name in ("weights.npz", "facts.npz", "friends.npz")}
        np.savez(buffers["weights.npz"], allow_pickle=False, **arrays)
        sparse.save_npz(buffers["facts.npz"], self.facts, compressed=False)
        sparse.save_npz(buffers["friends.npz"], self.people.friends, compressed=False)
        files = {name: buffer.getvalue() for name, buffer in buffers.items()}
        files["texts.json"] = msgspec.json.encode(_Texts(self.services, self.vocabulary, self.people.users))
        write_folder(Path(out), RunManifest(about=self.about, details=self.details), files, private=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Run":
        folder = Folder(Path(path), RunManifest)
        weights = {name: torch.tensor(array) for name, array in np.load(io.BytesIO(folder["weights.npz"])).items()}
        facts, friends = (sparse.load_npz(io.BytesIO(folder[name])) for name in ("facts.npz", "friends.npz"))
        texts = msgspec.json.decode(folder["texts.json"], type=_Texts)
        people = People(texts.users, weights.pop("profiles", None), friends)
        return cls(
            folder.manifest.about, folder.manifest.details, weights, texts.services, texts.vocabulary, facts, people
        )

    def export(self, out: str | os.PathLike[str], profiles: str | os.PathLike[str] | None = None) -> float:
        """Write the bundle, and each user's profile if asked. Returns the agreement of trainer and device."""
        from export.bundle import write_bundle

        if profiles is not None:
            public, private = Path(out).resolve(), Path(profiles).resolve()
            if private.is_relative_to(public) or public.is_relative_to(private):
                raise UsageError(f"Profiles are private and a bundle is public: keep {profiles} apart from {out}.")
            check_replaceable(private, profile.ProfilesManifest)
        arrays = {
            "fact_offsets": self.facts.indptr,
            "facts": self.facts.indices,
            "blank_rows": self.weights["blank_rows"].numpy(),
        }
        arrays = {name: array.astype(np.uint32) for name, array in arrays.items()}
        agreement = write_bundle(Path(out), self.scorer(), self.about, self.services, self.vocabulary, arrays)
        if profiles is not None:
            files = {
                _file_name(user): msgspec.json.encode(self.profile(at)) for at, user in enumerate(self.people.users)
            }
            write_folder(Path(profiles), profile.ProfilesManifest(model_id=self.about.model_id), files, private=True)
        return agreement

    def profile(self, user: int) -> profile.Profile:
        people = self.people
        values = () if people.profiles is None or people.profiles[user, 0].isnan() else people.profiles[user].tolist()
        span = slice(*people.friends.indptr[user : user + 2])
        counts = zip(people.friends.indices[span], people.friends.data[span], strict=True)
        friends = {self.services[row].item: int(count) for row, count in counts}
        return profile.Profile(profile.FORMAT, people.users[user], self.about.model_id, tuple(values), friends)


def _file_name(user: str) -> str:
    name = f"{quote(user, safe='')}.json"
    return name if len(name) < 200 and name != MANIFEST else f"{hashlib.sha256(user.encode()).hexdigest()}.json"

"""A dataset to a trained run."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime

import msgspec
import numpy as np
import polars as pl
import torch

from protocol.errors import UsageError
from protocol.manifest import BundleManifest, Summary
from protocol.service import Service
from protocol.tokens import BUCKETS, CATEGORICAL, attribute_relation
from server_train.data.dataset import Dataset
from server_train.data.log import CONTEXT
from server_train.graph.friends import friends_items
from server_train.graph.items import build_item_graph
from server_train.graph.usage import Usage, liked_events, row_sizes
from server_train.models.memory import reusing_memory
from server_train.models.table import DEFAULT, find_model
from server_train.models.task import Progress, Task, silent
from server_train.run import People, Run
from server_train.settings import Settings

_ROW_BYTES = 512  # of an item in the tower, at its default size


def make_task(
    dataset: Dataset, settings: Settings, words: bool, topics: bool, seed: int, progress: Progress, device: str = "cpu"
) -> Task:
    if not 0 <= seed < 2**32:
        raise UsageError(f"The seed is {seed}. Choose one from 0 to {2**32 - 1}.")
    progress("graph", 0, 1, None)
    liked = liked_events(dataset.events, settings.min_rating)
    graph = build_item_graph(dataset, settings.graph, words, topics, seed)
    usage = Usage.of(dataset, liked, settings.privacy)
    return Task(graph, usage, liked, settings.graph, np.random.default_rng(seed), progress, device)


def train(
    dataset: Dataset,
    model: str | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    progress: Progress = silent,
    device: str = "cpu",
) -> Run:
    """The same data, settings and seed give the same model on one machine."""
    if not isinstance(dataset, Dataset):
        raise UsageError("Train on what `load_dataset` returns.")
    settings = settings or Settings()
    name = model or settings.model or DEFAULT
    entry = find_model(name)
    config = settings.config(name, entry.config)
    dataset = _without_rare_strangers(dataset, settings)
    task = make_task(dataset, settings, entry.words, entry.topics, seed, progress, device)
    with reusing_memory(len(dataset.services) * _ROW_BYTES):
        fitted = entry.fit(task, config)
    graph, likes, scorer = task.graph, task.usage.likes, entry.scorer(fitted.weights)
    digest = hashlib.sha256("\n".join([name, *(service.item for service in dataset.services)]).encode())
    for key in sorted(fitted.weights):
        digest.update(fitted.weights[key].numpy().tobytes())
    relations = graph.relations if fitted.relations is None else fitted.relations
    about = BundleManifest(
        model=name,
        model_id=digest.hexdigest()[:32],
        created=datetime.now(UTC).replace(microsecond=0),
        timezone=dataset.timezone,
        buckets=BUCKETS,
        relations=_nameable(relations, dataset.services),
        contexts=fitted.contexts,
        context_keys=tuple(key.removeprefix(CONTEXT) for key in dataset.events.columns if key.startswith(CONTEXT)),
        widths=scorer.widths,
        summary=Summary(
            dataset.listed, int((row_sizes(likes) > 0).sum()), likes.nnz, fitted.validation, fitted.popularity
        ),
    )
    return Run(
        about=about,
        details=fitted.details,
        weights=fitted.weights
        | {"blank_rows": torch.tensor(np.flatnonzero(task.usage.popularity + row_sizes(graph.tokens) == 0))},
        services=[_public(service, set(relations)) for service in dataset.services],
        vocabulary=graph.vocabulary,
        facts=graph.facts,
        people=People(dataset.users, fitted.profiles, friends_items(task.usage)),
    )


def _without_rare_strangers(dataset: Dataset, settings: Settings) -> Dataset:
    """An item that only the log knows is public only if it passes the floor: its very id could betray its user."""
    if dataset.listed == len(dataset.services):
        return dataset
    users = Usage.of(dataset, liked_events(dataset.events, settings.min_rating), settings.privacy)
    keep = (
        (np.arange(len(dataset.services)) < dataset.listed) | (users.popularity > 0) | (not settings.privacy.item_users)
    )
    events = dataset.events.filter(keep[dataset.events["row"].to_numpy()])
    return dataclasses.replace(
        dataset,
        services=[service for service, kept in zip(dataset.services, keep, strict=True) if kept],
        events=events.with_columns(row=pl.Series((np.cumsum(keep) - 1)[events["row"].to_numpy()], dtype=pl.Int32)),
    )


def _public(service: Service, relations: Collection[str]) -> Service:
    """The SD with only those attributes that the model uses."""
    if not service.attributes:
        return service
    used = {name: value for name, value in service.attributes.items() if attribute_relation(name) in relations}
    return msgspec.structs.replace(service, attributes=used or None)


def _nameable(relations: Collection[str], services: list[Service]) -> tuple[str, ...]:
    """The relations that a reason can show a person: stated in words, and not the same for most of the catalogue."""
    found = []
    for name in (*CATEGORICAL[:3], *sorted({name for service in services for name in service.attributes or ()})):
        counts = Counter(value for service in services for value in service.values(name))
        telling = name in CATEGORICAL or max(counts.values(), default=0) <= len(services) / 2
        if telling and (name in relations or attribute_relation(name) in relations):
            found.append(name)
    return tuple(found)

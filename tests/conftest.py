import functools
from types import SimpleNamespace

import hypothesis
import pytest
import torch
import urllib3

import edge_runtime.cli
import server_train.cli
from edge_runtime import Device
from server_train import Settings, load_dataset, train
from server_train.city.generate import write_city
from server_train.registry.publishing import publish
from server_train.registry.server import serving

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)

QUICK = Settings(models={"blend": {"ranker": {"steps": 90}}, "kgep-paper": {"epochs": 12}})


@pytest.fixture(scope="session")
def quick():
    return QUICK


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    folder = tmp_path_factory.mktemp("city")
    write_city(folder)
    return folder


@pytest.fixture(scope="session")
def dataset(city):
    return load_dataset(city)


@pytest.fixture(scope="session")
def built(dataset, tmp_path_factory):
    """A model's run, bundle and profiles for the city, made once."""

    @functools.cache
    def build(model):
        folder = tmp_path_factory.mktemp(model)
        run = train(dataset, model, QUICK)
        run.save(folder / "run")
        agreement = run.export(folder / "bundle", folder / "profiles")
        return SimpleNamespace(
            run=run, agreement=agreement, folder=folder, bundle=folder / "bundle", profiles=folder / "profiles"
        )

    return build


@pytest.fixture(scope="session")
def bundle(built):
    return built("blend").bundle


@pytest.fixture
def site(bundle, tmp_path):
    """A served repository with the city's bundle, and a device that has synced it."""
    repository, _ = publish(bundle, tmp_path / "repo")
    with serving(repository) as url:
        device = Device(tmp_path / "home")
        device.init(url, repository.path / "root.json")
        device.sync()

        def call(method, path, token=None, body=None):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            data = {"body": body} if isinstance(body, bytes) else {"json": body}
            return urllib3.request(method, url + path, headers=headers, retries=False, **data)

        def sync():
            repository.release()
            return device.sync()

        yield SimpleNamespace(
            repository=repository, url=url, device=device, call=call, sync=sync, token=repository.people.add_token
        )


def _command(main, capsys):
    def call(*arguments):
        code = main([str(one) for one in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    def refused(*arguments):
        """The one line of a refusal."""
        done = call(*arguments)
        assert (done.code, done.out, done.err.count("\n")) == (2, "", 1), done
        return done.err

    call.refused = refused
    return call


@pytest.fixture
def server(capsys):
    return _command(server_train.cli.main, capsys)


@pytest.fixture
def edge(capsys):
    return _command(edge_runtime.cli.main, capsys)


@pytest.fixture
def files(tmp_path):
    """Writes files from keyword arguments (`items_csv="..."`) and returns their folder."""

    def write(**texts):
        folder = tmp_path / "data"
        folder.mkdir(exist_ok=True)
        for name, text in texts.items():
            (folder / name.replace("_", ".")).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder

    return write

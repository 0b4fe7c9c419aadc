"""Each formula against a value worked out by hand, or against a slow literal version."""

import math

import numpy as np
import pytest
import torch

from export.contract import Items
from server_train import Settings, load_dataset
from server_train.graph.arkg import FIRST_RELATION, Arkg
from server_train.graph.pairs import consumer_path, friend_path, similar_users
from server_train.graph.topics import hellinger
from server_train.graph.usage import NO_FLOORS, Usage, binary, matrix
from server_train.models import hybrid, hybrid_fit, kernels
from server_train.models.ease import ease
from server_train.models.kgep_net import KgepNet, NetConfig
from server_train.models.task import silent
from server_train.models.transd import TransD, TransDConfig
from server_train.training import make_task


@pytest.fixture(scope="module")
def task(dataset):
    return make_task(dataset, Settings(privacy=NO_FLOORS), False, True, 0, silent)


def usage_of(stars):
    stars = np.array(stars)
    users = len(stars)
    return Usage(
        matrix(*stars.nonzero(), stars.shape, stars[stars > 0]),
        matrix([], [], (users, users)),
        matrix([], [], (users, 0)),
        NO_FLOORS,
    )


def test_hellinger():
    distances = hellinger(np.array([[1, 0], [0, 1], [0.36, 0.64]]))
    assert distances[0] == pytest.approx([0, 1, math.sqrt(0.4**2 + 0.8**2) / math.sqrt(2)])


def test_tanimoto():
    usage = usage_of([[1, 1, 1, 0], [1, 1, 0.8, 0], [1, 1, 0, 1], [1, 1, 0, 0], [1, 1, 0, 0]])
    found = similar_users(usage, 0.98, 10).toarray()
    assert found[0, 1] == found[1, 0] == pytest.approx(2.8 / (3 + 2.64 - 2.8))
    assert np.count_nonzero(found) == 2  # the last two are equal, but have fewer than three items


def test_transd(task):
    model = TransD(task, Arkg.of(task.graph), 2)
    model.entities.data[:2] = torch.tensor([[0.6, 0, 0.5, 9], [0, 2.0, 1, 0.5]])
    model.relations.data[0] = torch.tensor([0.1, 0.2, 0, 1])
    # h' = (0.6, 0) + 0.3 (0, 1). t is clipped to (0, 1), and t' = (0, 1.5) to (0, 1).
    assert model(*torch.tensor([0, 0, 1])).item() == pytest.approx(-(0.7**2 + 0.5**2))


@pytest.mark.parametrize("layers", [1, 2, 3])
@torch.no_grad()
def test_attention_and_propagation_against_a_neighbour_tree(task, layers):
    with torch.enable_grad():
        net = KgepNet(task, NetConfig(dim=4, layers=layers, transd=TransDConfig(epochs=1)), task.usage)
    layer, arkg = net.propagation, net.arkg
    for values in (layer.relations, layer.matrices, layer.biases):
        values += task.normal(*values.shape, scale=0.7)
    first = torch.cat([layer.entities.weight[:-1], net.items, net.users])
    user = int(net.similar.nonzero()[0][0])

    def literal(node, depth):
        triples = arkg.triples[arkg.triples[:, 0] == node]
        if not depth or not len(triples):
            return first[node]
        weights = (layer.relations[triples[:, 1]] @ net.users[user]).softmax(0)
        tails = torch.stack([literal(tail, depth - 1 if tail < arkg.first_user else 0) for tail in triples[:, 2]])
        joined = torch.cat([literal(node, depth - 1), weights @ tails])
        return torch.tanh(joined @ layer.matrices[depth - 1] + layer.biases[depth - 1])

    rows = torch.tensor(task.usage.likes[[user]].indices).long()
    view = layer.view(net.users[[user]])
    found = layer.items(view, None, net.items[rows][None], layer.tails(net.item_slots[rows][None]))
    for at in (0, -1):
        assert found[-1][0, at] == pytest.approx(literal(arkg.first_item + int(rows[at]), layers), abs=1e-5)
    person = layer.users(
        view.attention,
        net.users[[user]],
        [one.sum(1) for one in found],
        torch.tensor([len(rows)]),
        net.like_users([user]),
    )
    assert person[0] == pytest.approx(literal(arkg.first_user + user, layers), abs=1e-5)
    assert arkg.relations[FIRST_RELATION - 1] == "USIMILAR"


def dense_path_sim(counts):
    both = counts.diagonal()[:, None] + counts.diagonal()
    return np.minimum(1, np.divide(2 * counts, both, out=np.zeros_like(counts), where=both > 0))


def test_path_sim_by_hand():
    assert consumer_path(usage_of([[1, 1], [1, 0], [1, 0]]), 5).toarray().tolist() == [[0, 0.5], [0.5, 0]]


@torch.no_grad()
def test_every_metapath_against_dense_path_sim(task):
    usage, graph, size = task.usage, task.graph, task.usage.likes.shape[1]
    likes, groups = usage.likes.toarray(), usage.groups.toarray()
    counts = [
        likes.T @ likes,
        likes.T @ (usage.friends.toarray() + np.eye(len(likes))) @ likes,
        likes.T @ groups @ groups.T @ likes,
    ]
    counts += [
        (part := graph.tokens[:, graph.token_relation == at].toarray()) @ part.T for at in range(len(graph.relations))
    ]
    history, others = [3, 50, 130, 200], np.setdiff1d(np.arange(size), [3, 50, 130, 200])
    expected = np.stack([dense_path_sim(one)[history].sum(0) for one in counts], 1)[others]
    for path, at in ((consumer_path, 0), (friend_path, 1)):  # the device keeps each table at a scale of its own
        expected[:, at] /= np.median(path(usage, size).max(1).data)
    config = hybrid_fit.HybridConfig(neighbours=size, support=1)
    model = hybrid.Hybrid(hybrid_fit._weights(task, usage, hybrid_fit._choose_paths(task, config), config))
    query = model.query(torch.tensor([history]), 5)
    person, items = model.read(model.history(query), query.profile), model.items(torch.tensor(others)[None])
    assert model.paths(person, items)[0].numpy() == pytest.approx(expected, abs=1e-4)
    parts = model.explain(person, model.history(query), Items(*items))
    assert parts.sum(2)[0] == pytest.approx(model.rescore(person, items)[0], abs=1e-3)


def test_bpr_gradient():
    theta = torch.tensor([0.5, -1.0], requires_grad=True)
    hybrid_fit.bpr_loss(theta, torch.tensor([[[2.0, 0.5]]])).sum().backward()
    assert theta.grad.tolist() == pytest.approx([-gap / (1 + math.exp(0.5)) for gap in (2.0, 0.5)])


def test_ease_against_one_ridge_regression_for_each_item():
    likes = (np.random.default_rng(0).random((40, 6)) < 0.5).astype(float)
    found = ease(usage_of(likes), 6, 2.0, 6).toarray()
    for item in range(6):
        rest = np.delete(likes, item, 1)
        weights = np.linalg.solve(rest.T @ rest + 2 * np.eye(5), rest.T @ likes[:, item])
        assert np.delete(found[:, item], item) == pytest.approx(weights.clip(0), abs=1e-5)


def test_written_out_gradients_match_autograd():
    rng = np.random.default_rng(0)
    sparse, weights = binary(matrix([0, 0, 2], [1, 3, 1], (3, 4))), torch.tensor(rng.normal(size=(3, 5))).float()
    ours, theirs = (torch.tensor(np.arange(20).reshape(4, 5) % 7 - 2.5).float().requires_grad_() for _ in "ab")
    (kernels.product(sparse, kernels.unit(ours)) * weights).sum().backward()
    unit = torch.cat([torch.nn.functional.normalize(theirs[:, :-1]), theirs[:, -1:]], 1)
    (torch.tensor(sparse.toarray()) @ unit * weights).sum().backward()
    assert ours.grad.numpy() == pytest.approx(theirs.grad.numpy(), abs=1e-6)


def test_outside_triples_join_the_graph(files):
    triples = "head,relation,tail\na,by,x\nb,by,x\nx,from,y\nz,stars in,a\nz,stars in,b\n"
    dataset = load_dataset(files(items_csv="item\na\nb\n", triples_csv=triples))
    graph = make_task(dataset, Settings(), False, False, 0, silent).graph
    assert graph.vocabulary == ["by=x", "stars in (reversed)=z"]
    assert graph.facts.toarray().all()
    assert [line[3] for line in Arkg.of(graph).census()] == [2, 2, 2, 1, 2]

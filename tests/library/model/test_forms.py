"""The members that only strategies use: their kernels against the plainest reading, and their checks."""

import numpy as np
import pytest
from msgspec.structs import replace

from breakeven._base.serialisation import pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.form import REACH_EPSILON, Feature, Layer, Mixer, Model, NearestCentres, Network, Spheres, Spline
from breakeven.model.scorer import Scorer

RANDOM = np.random.default_rng(0)
BOTH = np.arange(2)


def layer(inputs, outputs):
    return Layer(RANDOM.normal(size=(inputs, outputs)), RANDOM.normal(size=outputs))


NEAREST = NearestCentres(BOTH, layer(2, 3), RANDOM.normal(size=(70, 3)), RANDOM.random((71, 2)), 9)
SPHERES = Spheres(BOTH, layer(2, 3), RANDOM.normal(size=(35, 3)), 3 * RANDOM.random((5, 7)), RANDOM.random((5, 7)))
LINES = Network(BOTH, (layer(2, 2),))
MIXER = Mixer((layer(3, 40), layer(40, 2)))


def model_of(*members, scores=1):
    """Its columns are its two features, and its logits the members' scores."""
    features = Feature("a", "number"), Feature("b", "number")
    columns = tuple(Spline(place, np.array([-8.0, 8]), np.array([[-8.0, 1, 0]]), 0.0) for place in BOTH.tolist())
    return unpack(pack(Model(features, columns, members, Layer(np.eye(scores), np.zeros(scores)))), Model)


def through(layer, x):
    return x @ layer.weights + layer.bias


def slow_vote(member, row):
    squares = np.square(member.centres - through(member.projection, row)).sum(axis=1)
    reach = sorted(squares)[member.neighbours]
    against, favour = np.append((reach - squares).clip(0) / (reach + REACH_EPSILON), 1) @ member.votes
    return np.log(favour / against)


def slow_spheres(member, row):
    distances = np.linalg.norm(member.centres - through(member.projection, row), axis=1).reshape(member.radii.shape)
    return sum(sum(values[inside][:1]) for values, inside in zip(member.values, distances < member.radii, strict=True))


@pytest.mark.parametrize("count", [1, 7, 8, 33, 300])
@pytest.mark.parametrize("neighbours", [1, 9, 69])
def test_the_kernels_give_what_the_form_says(count, neighbours):
    nearest = replace(NEAREST, neighbours=neighbours)
    rows = np.random.default_rng(count).normal(size=(count, 2))
    model = model_of(nearest, SPHERES, LINES, MIXER, SPHERES, scores=4)
    expected = []
    for row in rows:
        read = np.append(slow_spheres(SPHERES, row), through(LINES.layers[0], row))
        mixed = through(MIXER.layers[1], through(MIXER.layers[0], read).clip(0))
        expected.append([0, slow_vote(nearest, row), *mixed, read[0]])
    assert Scorer(model).logits(rows) == pytest.approx(np.array(expected), abs=1e-10)
    assert model.holds_training_rows and not model_of(LINES, scores=2).holds_training_rows


def test_a_vote_does_not_depend_on_which_of_tied_centres_comes_first():
    centres = np.array([[0.5, 0], [1, 0], [0, 1], [-1, 0]])
    votes = RANDOM.random((5, 2))
    scores = [
        Scorer(model_of(NearestCentres(BOTH, Layer(np.eye(2), np.zeros(2)), centres[order], votes[[*order, 4]], 2)))
        for order in ([0, 1, 2, 3], [3, 2, 1, 0])
    ]
    assert scores[0].logits(np.zeros((1, 2))) == pytest.approx(scores[1].logits(np.zeros((1, 2))))


@pytest.mark.parametrize(
    "members",
    [
        [replace(NEAREST, neighbours=70)],
        [replace(NEAREST, neighbours=0)],
        [replace(NEAREST, votes=NEAREST.votes[1:])],
        [replace(NEAREST, votes=NEAREST.votes.T.copy())],
        [replace(NEAREST, votes=0 * NEAREST.votes)],
        [replace(NEAREST, centres=NEAREST.centres[:, :2])],
        [replace(NEAREST, centres=np.nan * NEAREST.centres)],
        [replace(NEAREST, columns=np.array([0, 2]))],
        [replace(SPHERES, radii=SPHERES.radii.ravel(), values=SPHERES.values.ravel())],
        [replace(SPHERES, values=SPHERES.values[1:])],
        [replace(SPHERES, centres=SPHERES.centres[1:])],
        [replace(SPHERES, centres=np.empty((0, 3)), radii=np.empty((5, 0)), values=np.empty((5, 0)))],
        [replace(SPHERES, radii=np.inf * SPHERES.radii)],
        [Mixer((layer(1, 1),)), NEAREST],
        [NEAREST, Mixer((layer(2, 2),))],
        [NEAREST, Mixer(())],
        [NEAREST, Mixer((layer(1, 3), layer(2, 1)))],
        [NEAREST, Mixer((layer(1, 2),))],
    ],
)
def test_a_damaged_member_never_reaches_a_kernel(members):
    with pytest.raises(InvalidInput, match="damaged"):
        Scorer(model_of(*members))

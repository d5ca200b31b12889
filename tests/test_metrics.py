import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skscore import ScoreMatchingGaussian, Whitener
from skscore.metrics import amari_distance, score_matching_loss


def test_amari_distance_runs_from_zero_to_one(mixing):
    reordered = np.linalg.inv(mixing)[::-1] * [[2], [-1], [5], [1], [-3]]
    assert amari_distance(reordered, mixing) == pytest.approx(0, abs=1e-12)
    assert amari_distance(np.ones((3, 3)), np.eye(3)) == 1
    assert amari_distance([[1, 0.2], [0, 1]], np.eye(2)) == pytest.approx(0.1)
    with pytest.raises(ValueError, match="shape"):
        amari_distance(np.eye(2), np.eye(3))


def test_loss_of_a_pipeline_is_in_its_last_steps_coordinates(X):
    model = make_pipeline(Whitener(), make_pipeline(ScoreMatchingGaussian())).fit(X)
    assert score_matching_loss(model, X) == pytest.approx(-2.5)
    with pytest.raises(TypeError, match="Whitener"):
        score_matching_loss(model[0], X)

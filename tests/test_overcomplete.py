import numpy as np
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skscore import DCRemover, OvercompleteICA, Whitener
from skscore.metrics import score_matching_loss


def test_patches_give_distinct_localised_filters(patches):
    model = make_pipeline(DCRemover(), Whitener(), OvercompleteICA(60, random_state=0))
    ica = model.fit(patches)[-1]
    assert ica.converged_
    assert ica.weights_.min() > 0
    assert_allclose(ica.scales_, 1)
    assert_allclose(np.linalg.norm(ica.components_, axis=1), 1)
    assert np.abs(np.triu(ica.components_ @ ica.components_.T, 1)).max() < 0.9
    # A third of the pixels hold most of a filter's energy.
    energy = np.sort((ica.components_ @ model[1].components_) ** 2, axis=1)
    assert np.median(energy[:, -8:].sum(axis=1) / energy.sum(axis=1)) > 0.85


def test_default_fit_scores_as_a_tight_one(patches):
    white = make_pipeline(DCRemover(), Whitener()).fit_transform(patches)
    train, test = white[:9000], white[9000:]
    model = OvercompleteICA(random_state=0, warm_start=True).fit(train)
    default = score_matching_loss(model, test)
    tight = score_matching_loss(model.set_params(tol=5e-5).fit(train), test)
    assert_allclose(default, tight, rtol=0.003)


def test_unwhitened_filters_have_unit_norm_in_the_given_coordinates(X):
    model = OvercompleteICA(whiten=False, random_state=0).fit(X)
    assert_allclose(model.scales_ * np.linalg.norm(model.components_, axis=1), 1)
    assert_allclose(score_matching_loss(model, X), model.loss_curve_[-1])

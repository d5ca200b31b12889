"""scikit-learn's own checks."""

import pytest
from sklearn.utils import estimator_checks as checks

from skscore import ScoreMatchingDensity, ScoreMatchingGaussianCV
from tests.cases import ALL, each


@checks.parametrize_with_checks(
    [*ALL, ScoreMatchingGaussianCV(), ScoreMatchingDensity()]
)
def test_check_estimator(estimator, check):
    # scikit-learn asks only whether PyTorch was built for CUDA, not if it has a device.
    if "'cuda'" in str(getattr(check, "keywords", "")):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
    check(estimator)


@each(ALL)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_names_and_set_output(model, check):
    check(type(model).__name__, model)

"""What scikit-learn asks of every estimator."""

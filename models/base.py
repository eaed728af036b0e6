"""What the classifiers share: input checks, and probabilities from log-odds.

There are two classes, and the second is spam. Bad input, a bad setting and use before `fit`
raise ValueError.
"""

import inspect
from abc import ABC, abstractmethod
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Sparse(Protocol):
    """A scipy sparse matrix, named without importing scipy."""

    def tocsr(self) -> Any: ...


Rows = ArrayLike | Sparse


def sigmoid(log_odds: Floats) -> Floats:
    probabilities: Floats = np.exp(-np.logaddexp(0.0, -log_odds))
    return probabilities


def as_matrix(X: Rows) -> Floats:
    """`X` as rows of finite numbers."""
    if hasattr(X, "tocsr"):
        raise ValueError("X is sparse, which only NaiveBayes takes; use X.toarray()")
    try:
        matrix = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be a table of numbers: {error}") from None
    check_matrix(matrix.shape, matrix)
    return matrix


def check_matrix(shape: tuple[int, ...], values: NDArray[Any]) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"X must have the shape (rows, features), not {shape}")
    if not np.isfinite(values).all():
        raise ValueError("X holds NaN or infinity")


def check_fitted(estimator: object, matrix: Any = None) -> None:
    """Raise unless `estimator` is fitted, and on as many features as `matrix` has."""
    name = type(estimator).__name__
    expected = getattr(estimator, "n_features_in_", None)
    if expected is None:
        raise ValueError(f"this {name} is not fitted yet; call fit first")
    if matrix is not None and matrix.shape[1] != expected:
        raise ValueError(f"X has {matrix.shape[1]} features, but {name} was fitted on {expected}")


def _classes_of(labels: NDArray[Any]) -> NDArray[Any]:
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("y holds NaN or infinity")
    try:
        classes = sorted(set(labels.tolist()))  # np.unique would import numpy.ma
    except TypeError:
        raise ValueError("y mixes labels of different types") from None
    if set(classes) <= {0, 1}:
        return np.array([0, 1], dtype=labels.dtype)
    if len(classes) != 2:
        raise ValueError(f"y must hold two classes, such as 0 and 1, not {len(classes)}")
    return np.array(classes, dtype=labels.dtype)


class Estimator:
    """scikit-learn's conventions: a constructor stores settings, and what is learned ends in _."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        if unknown := settings.keys() - self.get_params():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is installed."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags, TransformerTags

        if hasattr(self, "predict"):
            return Tags("classifier", TargetTags(True), None, ClassifierTags(multi_class=False))
        return Tags(None, TargetTags(False), TransformerTags())


class Classifier(Estimator, ABC):
    classes_: NDArray[Any]
    n_features_in_: int

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Learn from rows `X` and labels `y`, of which the greater (1, True, "spam") is spam."""
        matrix, labels = self._as_input(X), np.asarray(y)
        rows, features = matrix.shape
        if rows == 0:
            raise ValueError("X has no rows")
        if labels.shape != (rows,):
            raise ValueError(f"y must have the shape ({rows},), a label a row, not {labels.shape}")
        classes = _classes_of(labels)
        self._fit(matrix, labels == classes[1])
        self.classes_, self.n_features_in_ = classes, features
        return self

    def log_odds(self, X: Rows) -> Floats:
        """log(P(spam) / P(ham)) for each row. Always finite."""
        return self._log_odds(self._checked(X))

    def predict_proba(self, X: Rows) -> Floats:
        """A row of (P(ham), P(spam)) for each row."""
        log_odds = self.log_odds(X)
        return np.column_stack([sigmoid(-log_odds), sigmoid(log_odds)])

    def predict(self, X: Rows) -> NDArray[Any]:
        """The likelier class of each row. A tie goes to ham."""
        is_spam = self.log_odds(X) > 0
        return self.classes_[is_spam.astype(np.intp)]

    def score(self, X: Rows, y: ArrayLike) -> float:
        """The share of rows that it gets right."""
        return float(np.mean(self.predict(X) == np.asarray(y)))

    def _checked(self, X: Rows) -> Any:
        matrix = self._as_input(X)
        check_fitted(self, matrix)
        return matrix

    def _restored(self, features: int) -> Self:
        self.classes_, self.n_features_in_ = np.array([0, 1]), features
        return self

    def _as_input(self, X: Rows) -> Any:
        return as_matrix(X)

    @abstractmethod
    def _fit(self, X: Any, is_spam: Bools) -> None: ...

    @abstractmethod
    def _log_odds(self, X: Any) -> Floats: ...


class LinearClassifier(Classifier):
    """Log-odds are X·coef_ + intercept_, shaped (1, features) and (1,) as in scikit-learn."""

    coef_: Floats
    intercept_: Floats

    def _log_odds(self, X: Any) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            # Under BLAS, a row's last digits would depend on the rows asked with it.
            sums = X @ self.coef_[0] if hasattr(X, "tocsr") else (X * self.coef_).sum(axis=1)
            log_odds: Floats = sums + self.intercept_[0]
        return log_odds if np.isfinite(log_odds).all() else np.nan_to_num(log_odds)

    def weights(self) -> Floats:
        """The intercept, then the coefficients."""
        return np.concatenate([self.intercept_, self.coef_[0]])

    def restore(self, weights: Floats) -> Self:
        """Become the fitted model whose `weights()` these are."""
        self.intercept_, self.coef_ = weights[:1], weights[np.newaxis, 1:]
        return self._restored(len(weights) - 1)

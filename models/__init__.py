"""Arrays in, probabilities out.

The names below are public; the modules behind them are internal. Importing this package and
predicting need numpy alone.
"""

from mailfilter.models.bayes import NaiveBayes
from mailfilter.models.knn import KNearestNeighbors
from mailfilter.models.logistic import LogisticRegression
from mailfilter.models.transforms import Transform
from mailfilter.models.tree import DecisionTree, PrunedTree

__all__ = [
    "DecisionTree",
    "KNearestNeighbors",
    "LogisticRegression",
    "NaiveBayes",
    "PrunedTree",
    "Transform",
]

"""Computes an isolation forest's scores directly from its trees, faster than scikit-learn.

`score_samples` spends about 30 ms on each call however few the rows, and a tick needs two calls.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class QuickForest:
    def __init__(self, forest: Any) -> None:
        """Each of the forest's trees must have been fitted on all of the inputs."""
        self._trees = [estimator.tree_ for estimator in forest.estimators_]
        self._path_lengths = [
            tree.compute_node_depths() - 1 + _usual_depth(tree.n_node_samples)
            for tree in self._trees
        ]
        self._usual = len(self._trees) * _usual_depth(np.array([forest.max_samples_]))

    def scores(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The negative of `score_samples`: near 1 for what is rare."""
        values = np.ascontiguousarray(rows, dtype=np.float32)
        total = sum(
            lengths[tree.apply(values)]
            for tree, lengths in zip(self._trees, self._path_lengths, strict=True)
        )
        return np.asarray(2 ** (-total / self._usual))


def _usual_depth(samples: NDArray[np.int64]) -> NDArray[np.float64]:
    """How deep a tree of this many samples would be on average, had it been grown to the end."""
    many = np.maximum(samples, 3)
    depth = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(samples > 2, depth, np.maximum(samples - 1, 0))

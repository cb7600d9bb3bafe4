"""An isolation forest as plain arrays, which score without scikit-learn.

Importing that takes over a second, and its `score_samples` takes 30 ms however few the rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_ROWS_AT_ONCE = 512  # few enough for the processor's cache


class QuickForest(NamedTuple):
    """Each array but `roots` has an entry for each node of every tree."""

    roots: NDArray[np.intp]
    feature: NDArray[np.intp]
    threshold: NDArray[np.float64]
    children: NDArray[np.intp]  # the left and the right one; a leaf is both of its own
    length: NDArray[np.float64]  # of a path that ends here, as a share of the forest's usual total

    @classmethod
    def of(cls, forest: Any) -> Self:
        """Each of the `IsolationForest`'s trees must have been fitted on all of the inputs."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        local = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
        own, root = np.arange(len(local))[:, np.newaxis], np.repeat(roots, sizes)[:, np.newaxis]
        lengths = [t.compute_node_depths() - 1 + _usual_depth(t.n_node_samples) for t in trees]
        return cls(
            roots,
            np.concatenate([tree.feature for tree in trees]).clip(0),
            np.concatenate([tree.threshold for tree in trees]),
            np.where(local < 0, own, local + root),
            np.concatenate(lengths) / (len(trees) * _usual_depth(np.array([forest.max_samples_]))),
        )

    def scores(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The negative of `score_samples`: near 1 for what is rare."""
        values = rows.astype(np.float32)  # as scikit-learn compares them
        parts = (values[at : at + _ROWS_AT_ONCE] for at in range(0, len(values), _ROWS_AT_ONCE))
        return np.concatenate([2 ** -self.length[self._leaves(part)].sum(axis=1) for part in parts])

    def _leaves(self, values: NDArray[np.float32]) -> NDArray[np.intp]:
        """Takes every row down every tree at once, a level at a time."""
        nodes = np.tile(self.roots, (len(values), 1))
        row_starts = np.arange(0, values.size, values.shape[1])[:, np.newaxis]
        cells, children = values.ravel(), self.children.ravel()
        while True:
            goes_right = cells[row_starts + self.feature[nodes]] > self.threshold[nodes]
            below = children[2 * nodes + goes_right]
            if np.array_equal(below, nodes):
                return nodes
            nodes = below


def _usual_depth(samples: NDArray[np.int64]) -> NDArray[np.float64]:
    """How deep a tree of this many samples would be on average, had it been grown to the end."""
    many = np.maximum(samples, 3)
    depth = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(samples > 2, depth, np.maximum(samples - 1, 0))

"""Solve for a linear head on stored features, as a correction to a prior where there is one."""

import functools
from collections.abc import Iterator, Sequence
from typing import ClassVar, Protocol

import numpy as np

from jaxpose.heads.linear import LinearHead, Solver
from jaxpose.methods import dual
from jaxpose.methods.parts import Choice, FeatureRows, Learner, Params, Prior
from jaxpose.records.labels import Labels
from jaxpose.runtime.progress import note, progress

# Up to this many copies, one Gram matrix serves every fold. Past it, blocks are streamed.
GRAM_ROWS = 6500
STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class Solvable(Protocol):
    weights: ClassVar[type[LinearHead]]

    @property
    def strength(self) -> float | None: ...

    def by_output(self, choices: Sequence[Choice]) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

    def solver(self) -> Solver: ...

    def targets(self, labels: Labels) -> np.ndarray: ...


def _problems(targets: np.ndarray, strengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """The rows, columns and strength of each set of outputs that one solve serves."""
    groups: dict[tuple[bytes, float], list[int]] = {}
    for column, (unknown, strength) in enumerate(zip(np.isnan(targets).T, strengths, strict=True)):
        if not unknown.all():
            groups.setdefault((unknown.tobytes(), float(strength)), []).append(column)
    for (unknown, strength), columns in groups.items():
        yield np.flatnonzero(~np.frombuffer(unknown, bool)), np.array(columns), strength


def _slack(train: Labels) -> np.ndarray:
    """A row counts less if its own entry in the Gram matrix is larger, by this many strengths."""
    return np.zeros(len(train.rows), np.float32) if train.weight is None else np.float32(1) / train.weight - 1


class LinearLearner(Learner):
    def __init__(self, head: Solvable, params: Params, features: FeatureRows, prior: Prior | None) -> None:
        self.head, self.params, self.prior = head, params, prior
        self.design = dual.Design(features.columns, len(features))
        self.strengths = STRENGTHS if head.strength is None else (head.strength,)
        self.cheap = len(features) <= GRAM_ROWS

    @functools.cached_property
    def gram(self) -> np.ndarray:
        return self.design.gram(np.arange(self.design.count))

    def _dual(self, train: Labels, targets: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, bool]:
        rows, coefficients, converged = train.rows, np.zeros_like(targets), True
        for known, columns, strength in _problems(targets, strengths):
            wanted, gram = targets[np.ix_(known, columns)], self.gram[rows[known]][:, rows[known]]
            gram[np.diag_indices_from(gram)] += strength * _slack(train)[known]
            part, solved = dual.solve_block(self.head.solver(), gram, wanted, np.zeros_like(wanted), strength)
            coefficients[np.ix_(known, columns)], converged = part, converged and solved
        return coefficients, converged

    def _weights(self, train: Labels, targets: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.cheap:
            coefficients, converged = self._dual(train, targets, strengths)
            kernel, bias = self.design.weights(train.rows, coefficients)
        else:
            kernel, bias = np.zeros((self.design.width, len(strengths)), np.float32), np.zeros_like(targets[0])
            converged = True
            with progress("Solving", None) as advance:
                for known, columns, strength in _problems(targets, strengths):
                    rows, wanted, slack = train.rows[known], targets[np.ix_(known, columns)], _slack(train)[known]
                    kernel[:, columns], bias[columns], solved = dual.solve_streamed(
                        self.head.solver(), self.design, rows, wanted, strength, slack=slack, on_block=advance
                    )
                    converged = converged and solved
        if not converged:
            note("The solver stopped short of its tolerance. A larger `strength=...` converges sooner.", problem=True)
        return kernel, bias

    def fit(self, train: Labels, choices: Sequence[Choice]) -> Params:
        targets, (strengths, trusts, smoothing) = self.head.targets(train), self.head.by_output(choices)
        if self.prior:
            targets = targets - trusts[None] * self.prior.outputs[train.rows]
        kernel, bias = self._weights(train, targets, np.broadcast_to(strengths, targets.shape[1]))
        if self.prior:
            kernel[-self.prior.head.inputs :] += trusts[None] * np.asarray(self.prior.head.kernel[...])
            bias += trusts * np.asarray(self.prior.head.bias[...])
        return self.params._replace(head=self.head.weights(kernel * smoothing[None], bias * smoothing))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        targets = self.head.targets(train)
        count = targets.shape[1]
        if self.prior is not None:
            # Ridge is linear in its targets, so one solve serves every trust.
            targets = np.column_stack([targets, self.prior.outputs[train.rows] + 0 * targets])
        strengths = np.full(targets.shape[1], strength)
        if self.cheap:
            outputs = self.gram[query_rows][:, train.rows] @ self._dual(train, targets, strengths)[0]
        else:
            outputs = self.design.outputs(query_rows, *self._weights(train, targets, strengths))
        own, explained = outputs[:, :count], outputs[:, count:]
        return own, np.zeros_like(own) if self.prior is None else self.prior.outputs[query_rows] - explained

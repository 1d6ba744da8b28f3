"""The policy intervals in vectorised NumPy and SciPy, to check and to time dialstat's by.

They are written from the equations of docs/methods.md, start from the frame, and import nothing of
dialstat. They leave out the finer states and the tests of history.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import bicgstab
from scipy.special import ndtri, stdtrit

TOLERANCE = 1e-8  # of a residual, which is looser than our bound on the error
MOST_DENSE = 150  # states, beyond which iteration is faster


class Rows:
    """One policy's outcomes, sorted by state, with the pattern of its equations."""

    def __init__(self, state, onward, reward, n, discount):
        self.state, self.onward, self.reward, self.n, self.discount = (
            state,
            onward,
            reward,
            n,
            discount,
        )
        going, each = np.flatnonzero(onward < n), np.arange(len(state))
        self.cells, cell = np.unique(state[going] * n + onward[going], return_inverse=True)
        self.to_cells = sparse.csr_array(
            (np.ones(len(going)), (cell, going)), shape=(len(self.cells), len(state))
        )
        self.to_states = sparse.csr_array(
            (np.ones(len(state)), (state, each)), shape=(n, len(state))
        )
        self.to_rewards = sparse.csr_array((reward, (state, each)), shape=(n, len(state)))
        self.matrix = sparse.csr_array(
            (np.ones(len(self.cells)), divmod(self.cells, n)), shape=(n, n)
        )

    def values(self, weights, dense, guess=None):
        """(draws, n) values for (outcomes, draws) weights."""
        totals = np.maximum(self.to_states @ weights, 1e-300)
        rewards = (self.to_rewards @ weights / totals).T
        steps = (self.discount * (self.to_cells @ weights) / totals[self.cells // self.n]).T
        if dense:
            equations = np.tile(np.eye(self.n).ravel(), (len(steps), 1))
            equations[:, self.cells] -= steps
            return np.linalg.solve(equations.reshape(-1, self.n, self.n), rewards[:, :, None])[
                :, :, 0
            ]
        operator = sparse.linalg.LinearOperator(
            (self.n, self.n), lambda v: v - self.matrix @ v, dtype=float
        )
        values = []
        for step, reward in zip(
            np.ascontiguousarray(steps), np.ascontiguousarray(rewards), strict=True
        ):
            self.matrix.data = step
            values.append(bicgstab(operator, reward, guess, rtol=TOLERANCE)[0])
        return np.array(values)

    def draw(self, shapes, draws, start, rng, dense, guess=None):
        """`shapes(m)` gives the Dirichlet parameters of m draws."""
        block = max(4, 400_000 // max(len(self.state), self.n**2 * dense))
        sizes = np.diff(np.arange(0, draws, block), append=draws)
        return np.concatenate([
            self.values(rng.standard_gamma(shapes(m), (len(self.state), m)), dense, guess) @ start
            for m in sizes
        ])  # fmt: skip


class Twin:
    """The policy of `mdp.fit`, on whole dialogues that stand in order, each of its own user."""

    def __init__(self, frame, features, discount):
        self.frame, self.discount = frame, discount
        self.state = frame.groupby(features).ngroup().to_numpy()
        self.action, self.actions = pd.factorize(frame.action, sort=True)
        self.user, self.reward = pd.factorize(frame.dialogue)[0], frame.reward.to_numpy(float)
        self.n, self.n_users = self.state.max() + 1, self.user[-1] + 1
        self.first = np.append(True, self.user[1:] != self.user[:-1])
        self.opening = np.flatnonzero(self.first)[self.user]  # each step's dialogue's first step
        self.turn = np.arange(len(frame)) - self.opening
        self.onward = np.where(np.roll(self.first, -1), self.n, np.roll(self.state, -1))
        self.row, self.dense = self.state * len(self.actions) + self.action, self.n <= MOST_DENSE
        self.counts = self.by_row(None)
        self.visits = self.counts.sum(axis=1)
        self.start = np.bincount(self.state[self.first], minlength=self.n) / self.n_users
        edges, self.edge = np.unique(self.row * (self.n + 1) + self.onward, return_inverse=True)
        self.edge_row, self.edge_next = divmod(edges, self.n + 1)
        paid = self.by_row(self.reward).ravel()
        self.policy, self.values = self.solve(np.bincount(self.edge), paid, np.zeros(self.n))

    def by_row(self, values):
        return np.bincount(self.row, values, self.n * len(self.actions)).reshape(self.n, -1)

    def errors(self, values, reward=None):
        reward = self.reward if reward is None else reward
        return reward + self.discount * np.append(values, 0)[self.onward] - values[self.state]

    def solve(self, counts, paid, values):
        """Policy iteration, from the count of each edge and the rewards of each row."""
        n, n_actions = self.counts.shape
        totals, going = np.bincount(self.edge_row, counts, n * n_actions), self.edge_next < n
        scale, states, policy = 1 / np.maximum(totals, 1), np.arange(n), None
        chances = self.discount * (counts * scale[self.edge_row])[going]
        steps = sparse.csr_array(
            (chances, (self.edge_row[going], self.edge_next[going])), (n * n_actions, n)
        )
        steps = steps.toarray() if self.dense else steps
        while True:
            worth = np.where(totals > 0, paid * scale + steps @ values, -np.inf).reshape(n, -1)
            if policy is not None and (worth[states, policy] >= worth.max(axis=1) - 1e-6).all():
                return policy, values
            policy = worth.argmax(axis=1)
            rows = states * n_actions + policy
            if self.dense:
                values = np.linalg.solve(np.eye(n) - steps[rows], (paid * scale)[rows])
            else:
                equations = sparse.eye_array(n) - steps[rows]
                values = bicgstab(equations, (paid * scale)[rows], values, rtol=TOLERANCE)[0]

    def chain(self, weight):
        """With the pseudo-count: each step's share of its state, the values, and the visits."""
        weight = weight + 0.8 / self.visits[self.state]
        share, going = weight / np.bincount(self.state, weight)[self.state], self.edge_next < self.n
        places = self.edge_row[going] // len(self.actions), self.edge_next[going]
        moves = sparse.csr_array((np.bincount(self.edge, share)[going], places), (self.n, self.n))
        equations = sparse.eye_array(self.n) - self.discount * moves
        paid = np.bincount(self.state, share * self.reward)
        values = bicgstab(equations, paid, self.values, rtol=TOLERANCE)[0]
        return share, values, bicgstab(equations.T, self.start, rtol=1e-5)[0]

    def held_out(self, rng):
        """How often each step's action is that of a policy learned without its user."""
        kept, n_edges, n_rows = np.zeros(len(self.row)), len(self.edge_row), self.counts.size
        for _ in range(6):
            fold = (rng.permutation(self.n_users) % 5)[self.user]
            counts = np.bincount(fold * n_edges + self.edge, None, 5 * n_edges).reshape(5, -1)
            paid = np.bincount(fold * n_rows + self.row, self.reward, 5 * n_rows).reshape(5, -1)
            policies = np.array([
                self.solve(counts.sum(0) - c, paid.sum(0) - p, self.values)[0]
                for c, p in zip(counts, paid, strict=True)
            ])  # fmt: skip
            kept += (policies[fold, self.state] == self.action) / 6
        return kept

    @cached_property
    def doubt(self):
        """From by how many standard errors each state's action beats its nearest rival."""
        errors, n = self.errors(self.values), np.maximum(self.counts, 1)
        sums, squares = self.by_row(errors), self.by_row(errors**2)
        chosen = self.policy[:, None] == np.arange(len(self.actions))
        variance = (squares - sums**2 / n + (squares.sum(axis=1) / n.sum(axis=1))[:, None]) / n**2
        variance += (variance * chosen).sum(axis=1, keepdims=True) + 1e-300
        gaps = np.where((self.counts > 0) & ~chosen, -sums / n / np.sqrt(variance), np.inf)
        return np.clip((4.5 - gaps.min(axis=1)) / 2, 0, 1)

    @cached_property
    def logged_errors(self):
        return self.errors(self.chain(np.ones(len(self.row)))[1])

    @cached_property
    def outcomes(self):
        """Each step's reward, in bands if they are continuous, and which outcome that makes it."""
        reward, errors = self.reward, self.logged_errors
        if len(np.unique(reward[:10_000])) > 1000 and len(reward) > 64 * self.counts.size:
            band = self.row * 128 + np.clip(4 * errors / errors.std() + 64, 0, 127).astype(int)
            reward = (
                reward
                - errors
                + (np.bincount(band, errors) / np.maximum(np.bincount(band), 1))[band]
            )
        codes = np.unique(reward.round(9), return_inverse=True)[1]
        return reward, (self.state * (self.n + 1) + self.onward) * (codes.max() + 1) + codes

    @cached_property
    def unseen(self):
        """How far one more step, with the log's best or worst TD error, would move the value."""
        own = np.arange(self.n), self.policy
        flow = self.chain(1.0 * (self.action == self.policy[self.state]))[2]
        leverage = flow**2 / (self.counts[own] + 1) / flow.sum()
        means = self.by_row(self.logged_errors)[own] / self.counts[own]
        return leverage @ (self.logged_errors.max() - means), leverage @ (
            means - self.logged_errors.min()
        )

    def crossfit(self, draws, rng, kept=None):
        """Draws of the Markov interval, with users reweighted."""
        kept = self.held_out(rng) if kept is None else kept
        n_clusters, state, (reward, keys) = min(self.n_users, 512), self.state, self.outcomes
        # A few steps drawn at random carry a pseudo-count that the kept ones outweigh.
        atoms = 256 / (np.bincount(state, kept, self.n) + 0.8)
        chance = np.minimum(1, np.ceil(atoms) / self.visits)[state]
        pseudo = (rng.random(len(state)) < chance) * 0.8 / (chance * self.visits[state])
        used = np.flatnonzero(kept + pseudo)
        _, first, outcome = np.unique(keys[used], return_index=True, return_inverse=True)
        first, prior = used[first], np.bincount(outcome, pseudo[used])[:, None]
        by_user = sparse.csr_array(
            (kept[used], (outcome, self.user[used] % n_clusters)), shape=(len(first), n_clusters)
        )
        if self.dense and by_user.nnz > np.prod(by_user.shape) / 20:
            by_user = by_user.toarray()
        extra = np.maximum(0.75 * self.doubt, 0.01)[state[first], None]

        def shapes(m):
            users = by_user @ rng.standard_exponential((n_clusters, m))
            return (users + prior * rng.standard_exponential(m)) / extra

        rows = Rows(state[first], self.onward[first], reward[first], self.n, self.discount)
        samples = rows.draw(shapes, draws, self.start, rng, self.dense, self.values)
        n, centre = self.n_users, np.median(samples)
        student = stdtrit(n - 1, 0.975) / ndtri(0.975) * np.sqrt((n + 1) / (n - 1))
        noise = np.log(40) / np.log(20) * rng.laplace(size=draws)
        rise, fall = (x**2 / np.hypot(x, 2 * samples.std()) for x in self.unseen)
        return centre + student * (samples - centre) + noise * np.where(noise > 0, rise, fall)

    def before(self, values):
        """Each step's sum over the earlier steps of its dialogue."""
        running = np.cumsum(values) - values
        return running - running[self.opening]

    def ratio_chain(self, ratio):
        ratio = ratio * (self.visits / np.bincount(self.state, ratio))[self.state]
        return ratio, self.chain(
            ratio * (self.visits / np.bincount(self.state, ratio**2))[self.state]
        )

    def orders(self, values, ratio, row_ratio, weight):
        """(2, users) each one's part in the first two orders."""
        decay, totals = self.discount**self.turn, np.maximum(np.bincount(self.row, weight), 1e-300)

        def centred(x):
            return x - (np.bincount(self.row, weight * x) / totals)[self.row]

        error = weight * centred(self.errors(values))
        later = np.bincount(self.user, decay * error)[self.user] - self.before(decay * error)
        baseline = (np.bincount(self.turn, later / decay) / (np.bincount(self.turn) + 20))[
            self.turn
        ]
        once = self.before(ratio - 1)
        twice, control = self.before((ratio - 1) * once), decay * (ratio - 1) * baseline
        first = error * centred(decay * (row_ratio + once)) - control
        second = error * centred(decay * ((row_ratio - 1) * once + twice)) - control * once
        return np.array([np.bincount(self.user, x) for x in (first, second)]) / self.n_users

    def robust(self, draws, rng):
        """The extrapolated bounds, by the column `propensity`, and the Markov interval's draws."""
        shares = (self.counts / self.visits[:, None]).ravel()[self.row]
        follows, chances = self.action == self.policy[self.state], self.frame.propensity.to_numpy()
        kept, (ratio, (_, values, _)) = self.held_out(rng), self.ratio_chain(follows / chances)
        terms = self.orders(values, ratio, follows / shares, shares / chances)
        (first, second), parts = terms.sum(axis=1), terms - terms.mean(axis=1, keepdims=True)
        optimism = self.start @ (self.ratio_chain(follows / shares)[1][1] - self.chain(kept)[1])

        share, held, visits = self.ratio_chain(kept / chances)[1]
        errors = visits[self.state] * share * self.errors(held) / np.maximum(1 - share, 0.1)
        starts = (held[self.state[self.first]] - self.start @ held) / self.n_users
        variance = ((np.bincount(self.user, errors) + starts + parts[0]) ** 2).sum()
        variance += (self.doubt[self.state] * errors**2).sum()
        clear = [
            x * max(1 - 3 * (part**2).sum() / x**2, 0)
            for x, part in zip([first, second], parts, strict=True)
        ]
        variance += (0.3 * first) ** 2 + (0.5 * clear[1]) ** 2
        centre = self.start @ values - optimism + first + 0.3 * clear[0] + 0.5 * clear[1]
        return centre + ndtri([0.025, 0.975]) * np.sqrt(variance), self.crossfit(draws, rng, kept)

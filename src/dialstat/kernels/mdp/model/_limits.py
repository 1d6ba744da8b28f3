"""How large a decision process may be."""

from dialstat._core.checks import MAX_INDEX, count

MAX_ROWS = 100_000_000


def checked_sizes(n_states: int, n_actions: int, n_steps: int) -> tuple[int, int, int]:
    n_states, n_actions = count("n_states", n_states), count("n_actions", n_actions)
    if n_states * n_actions > MAX_ROWS:
        raise ValueError(
            f"{n_states:,} states by {n_actions:,} actions is over the limit of {MAX_ROWS:,}"
        )
    return n_states, n_actions, count("the number of steps", n_steps, 1, MAX_INDEX // 2)

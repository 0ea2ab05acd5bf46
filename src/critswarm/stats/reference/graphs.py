"""Connected random regular graphs, as tables of neighbours."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from critswarm.stats.trace import Ints

_POOL = 256
_POOL_ENTRIES = 400_000


@lru_cache(maxsize=16)
def graph_pool(agents: int, degree: int) -> Ints:
    """Neighbours, indexed by [graph, agent].

    Building a graph costs far more than running a cascade on it, so episodes draw from a fixed pool. Large
    graphs get a smaller one, since each already holds many different neighbourhoods.
    """
    rng = np.random.default_rng([agents, degree])
    pool: list[Ints] = []
    while len(pool) < min(_POOL, 1 + _POOL_ENTRIES // (agents * degree)):
        neighbours = _regular_graph(agents, degree, rng)
        if neighbours is not None and _connected(neighbours):
            pool.append(neighbours)
    return np.stack(pool)


def _regular_graph(agents: int, degree: int, rng: np.random.Generator) -> Ints | None:
    if 2 * degree >= agents:
        # A dense graph leaves no room to rewire in, but its complement does.
        absent = _regular_graph(agents, agents - 1 - degree, rng)
        if absent is None:
            return None
        linked = ~np.eye(agents, dtype=bool)
        np.put_along_axis(linked, absent, False, axis=1)
        return np.nonzero(linked)[1].reshape(agents, degree)

    # Pair the edge ends at random, then rewire each loop or double edge through a sound edge.
    pairs = np.sort(rng.permutation(np.repeat(np.arange(agents), degree)).reshape(-1, 2), axis=1)
    sound = np.zeros(len(pairs), dtype=bool)
    sound[np.unique(pairs[:, 0] * agents + pairs[:, 1], return_index=True)[1]] = True
    sound &= pairs[:, 0] != pairs[:, 1]
    edges: list[tuple[int, int]] = [(a, b) for a, b in pairs[sound].tolist()]
    present = set(edges)
    for a, b in pairs[~sound].tolist():
        for _ in range(100 if edges else 0):
            index, flip = divmod(int(rng.integers(2 * len(edges))), 2)
            c, d = edges[index][::-1] if flip else edges[index]
            one, other = (min(a, c), max(a, c)), (min(b, d), max(b, d))
            if a != c and b != d and one != other and one not in present and other not in present:
                present.remove(edges[index])
                present.update((one, other))
                edges[index] = one
                edges.append(other)
                break
        else:
            return None
    ends = np.array(edges, dtype=np.int64).reshape(-1, 2)
    return ends[:, ::-1].ravel()[np.argsort(ends.ravel(), kind="stable")].reshape(agents, degree)


def _connected(neighbours: Ints) -> bool:
    agents, degree = neighbours.shape
    links = csr_array((np.ones(neighbours.size), neighbours.flatten(), np.arange(agents + 1) * degree))
    return bool(connected_components(links, directed=False)[0] == 1)

"""Stands in for your multi-agent system: bots pass a piece of news around, and log it in their own way.

Usage: python chat_system.py LOG.csv [CHANCE]

A bot that hears the news passes it on with the given chance. It has three new neighbours, so 1/3 is critical.
"""

import csv
import random
import sys
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count

import networkx as nx

COLUMNS = ("time", "session", "team_size", "message_id", "sender", "in_reply_to", "body")
START = datetime(2025, 1, 1, tzinfo=UTC)


def session(name: str, team: nx.Graph, chance: float, rng: random.Random) -> Iterator[tuple[object, ...]]:
    first, numbers = rng.randrange(len(team)), count()
    waiting, spoken = deque([(first, "", START)]), {first}
    while waiting:
        bot, cause, time = waiting.popleft()
        message = f"m{next(numbers)}"
        yield time.isoformat(timespec="milliseconds"), name, len(team), message, f"bot-{bot}", cause, "news"
        for neighbour in team[bot]:
            if neighbour not in spoken and rng.random() < chance:
                spoken.add(neighbour)
                waiting.append((neighbour, message, time + timedelta(seconds=rng.uniform(0.5, 3))))


def main(path: str, chance: str = "0.2") -> None:
    rng = random.Random(0)
    with open(path, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        log = csv.writer(file)
        log.writerow(COLUMNS)
        for size in (32, 64, 128, 256):
            teams = [nx.random_regular_graph(4, size, seed=rng) for _ in range(20)]
            for number in range(1000):
                log.writerows(session(f"{size}-{number}", rng.choice(teams), float(chance), rng))


if __name__ == "__main__":
    main(*sys.argv[1:])

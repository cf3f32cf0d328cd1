"""Time one pass over the hosts of a web log, in which a few hosts are common."""

import os
import random
import time

import idna

WORDS = ["static", "images", "search", "portal", "Travel", "market", "my-app", "stream"]
FOREIGN = ["bücher", "пример", "ελλάδα", "日本語", "mañana"]
ENDINGS = ["com", "org", "net", "de"]
REQUESTS = 5000


def traffic(rng):
    hosts = []
    for rank in range(2000):
        word = rng.choice(FOREIGN if rank % 10 == 9 else WORDS)
        site = f"{word}{rng.randrange(1000)}"
        hosts.append(f"{rng.choice(WORDS)}.{site}.{rng.choice(ENDINGS)}")
    # Zipf's law, flattened at the top so that no single host decides the figure.
    weights = [1 / (rank + 10) for rank in range(len(hosts))]
    return rng.choices(hosts, weights, k=REQUESTS)


def main():
    hosts = traffic(random.Random(int(os.environ.get("ILOOP_SEED", "0"))))
    # The first call loads the mapping table.
    idna.encode("wärm.up", uts46=True)
    start = time.perf_counter()
    for host in hosts:
        idna.decode(idna.encode(host, uts46=True))
    elapsed = time.perf_counter() - start
    print(f"hosts_per_s: {REQUESTS / elapsed:.1f}")


if __name__ == "__main__":
    main()

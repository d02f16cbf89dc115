"""Prometheus metrics. They are read from the database, so they cover every process and survive restarts."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monai_bundle.interface import Verdict

from ..database.overview import Overview, pending_deliveries, problems, ready_workers
from ..database.store import Store
from ..database.tables import State


class NodeCollector(Collector):
    def __init__(self, store: Store) -> None:
        self.store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self.store.reading() as session:
            overview, pending, workers = (
                Overview(self.store, session),
                pending_deliveries(session),
                ready_workers(session),
            )
            counts, last_image_at = overview.counts(), overview.last_image_at()
        waiting = Counter({name: count for name, (count, _) in pending.items()})
        names = dict.fromkeys([*(destination.name for destination in self.store.settings.all_destinations), *pending])
        yield _labeled("studies", "Studies on record", "state", get_args(State), counts)
        yield _labeled("verdicts", "Studies on record", "verdict", get_args(Verdict), counts)
        yield _labeled("pending_deliveries", "Reports waiting", "destination", names, waiting)
        oldest_seconds = max((time.time() - queued_at for _, queued_at in pending.values()), default=0)
        for name, text, value in (
            ("oldest_pending_delivery_seconds", "How long the oldest undelivered report has waited", oldest_seconds),
            ("last_image_timestamp_seconds", "When the latest image came", last_image_at),
            ("ready_workers", "Workers whose analysis process is up", workers),
            ("disk_free_bytes", "Free space in the data directory", shutil.disk_usage(self.store.spool.root).free),
            ("healthy", "1 if /health passes", not problems(self.store)),
        ):
            yield GaugeMetricFamily(f"pacs_node_{name}", text, float(value))


def _labeled(name: str, text: str, label: str, keys: Iterable[str], counts: Mapping[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"pacs_node_{name}", f"{text}, by {label}", labels=[label])
    for key in keys:
        family.add_metric([key], counts[key])
    return family

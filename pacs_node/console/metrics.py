"""Prometheus metrics. They are read from the spool, so they cover every process and survive restarts."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ..settings import Settings, Verdict
from ..spool.overview import Overview, pending_deliveries, problems
from ..spool.records import State


class SpoolCollector(Collector):
    def __init__(self, overview: Overview, settings: Settings) -> None:
        self.overview, self.spool, self.settings = overview, overview.spool, settings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows, pending = self.overview.rows(), pending_deliveries(self.spool)
        names = [destination.name for destination in self.settings.all_destinations]
        for name, text, label, keys, counts in (
            ("studies", "Studies on record", "state", get_args(State), Counter[object](row.state for row in rows)),
            (
                "verdicts",
                "Studies on record",
                "verdict",
                get_args(Verdict),
                Counter[object](row.verdict for row in rows),
            ),
            (
                "pending_deliveries",
                "Reports waiting",
                "destination",
                names,
                Counter[object](d.destination for d in pending),
            ),
        ):
            family = GaugeMetricFamily(f"pacs_node_{name}", f"{text}, by {label}", labels=[label])
            for key in keys:
                family.add_metric([key], counts[key])
            yield family
        oldest_seconds = max((time.time() - delivery.queued_at for delivery in pending), default=0)
        newest = max((row.last_image_at for row in rows), default=0)
        for name, text, value in (
            ("oldest_pending_delivery_seconds", "How long the oldest undelivered report has waited", oldest_seconds),
            ("last_image_timestamp_seconds", "When the latest image came", newest),
            ("ready_workers", "Workers whose analysis process is up", self.spool.ready_workers()),
            ("disk_free_bytes", "Free space in the data directory", shutil.disk_usage(self.spool.root).free),
            ("healthy", "1 if /health passes", not problems(self.spool, self.settings)),
        ):
            yield GaugeMetricFamily(f"pacs_node_{name}", text, float(value))

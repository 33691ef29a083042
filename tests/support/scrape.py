"""A Prometheus scrape, parsed."""

from prometheus_client.parser import text_string_to_metric_families

from airflow_windsock.metrics import exposition
from airflow_windsock.metrics.page import Page


def render(store, config, now):
    """Returns the whole metrics page, with nothing cached."""
    return exposition.write(Page().read(store, config, now))


class Scrape:
    def __init__(self, text):
        self.text = text
        self._samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def samples(self, name, **labels):
        """The samples of this name that have these labels, among others."""
        return [s for s in self._samples if s.name == name and labels.items() <= s.labels.items()]

    def series(self, prefix=""):
        """Each value by its name and labels, for names with this prefix. No series may come twice."""
        found = [s for s in self._samples if s.name.startswith(prefix)]
        values = {(s.name, *sorted(s.labels.items())): s.value for s in found}
        assert len(values) == len(found), "a series is repeated"
        return values

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

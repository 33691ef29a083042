"""Each type that the store keeps as JSON."""

from airflow_windsock.store import census, dags, events, notes, outages, outbox, reports, spells, threads

CODECS = {
    "windsock_census": census.CODEC,
    "windsock_dags": dags.CODEC,
    "windsock_desks": threads.DESK_CODEC,
    "windsock_events": events.CODEC,
    "windsock_outbox": outbox.CODEC,
    "windsock_spells": spells.CODEC,
    "windsock_threads": threads.CODEC,
}
NOTES = [
    notes.DEPLOYMENT,
    notes.EARLIER_CONFIGS,
    notes.IMPORTED_FROM,
    notes.INSTALLED_AT,
    notes.POSITION,
    notes.PROGRESS,
    notes.PRUNED_UNTIL,
    notes.PULSE,
    notes.SEALED_CONFIG,
    outages.OF_ALL_RULES,
    outages.OF_SOME_RULES,
    reports.UPCOMING,
    spells.SAMPLE,
    spells.SIGHTINGS,
    spells.VIGIL,
]

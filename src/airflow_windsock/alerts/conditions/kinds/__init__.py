"""The kinds of condition, and the tables that follow from them.

Every module of this package lists the kinds that it defines in `DEFINED`, so a new one needs no entry here.
"""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules

from airflow_windsock.alerts.conditions.definition import ConditionKind
from airflow_windsock.alerts.rules import When

KINDS: Mapping[When, ConditionKind] = {
    kind.name: kind
    for module in iter_modules(__path__)
    for kind in import_module(f"{__name__}.{module.name}").DEFINED
}

DEADLINES = tuple(name for name, kind in KINDS.items() if kind.is_deadline)
WITHOUT_A_DAG = tuple(name for name, kind in KINDS.items() if "dag_id" not in kind.labels)
# Every viewer may see these. A component serves every DAG, while a file or an asset may be another team's.
FOR_EVERYONE = tuple(name for name, kind in KINDS.items() if kind.scope == "component")

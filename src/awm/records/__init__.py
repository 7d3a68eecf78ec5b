"""The plain records that the verbs take and return, one module a topic."""

# ruff: noqa: F403

from awm.records.conversations import *
from awm.records.hive import *
from awm.records.memories import *
from awm.records.recall import *
from awm.records.reports import *

"""Lookups on Spark, classic or Connect. Needs PySpark or its client, and `lkp-cache` on every executor."""

from lkp.spark._dynamic import DynamicLookup
from lkp.spark._static import StaticLookup

__all__ = ["DynamicLookup", "StaticLookup"]

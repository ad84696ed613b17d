"""Writes a campaign's decisions, with what each of them earned, to a CSV or Parquet file."""

from armwise_consumer.tools.export.run import Exported, export

__all__ = ["Exported", "export"]

"""Joins clicks, conversions and retractions to their impressions, and counts them. No I/O and no clock."""

"""Metrics, tables and pages."""

"""Joins the sources into snapshots."""

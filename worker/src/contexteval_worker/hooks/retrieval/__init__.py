"""Searches and rerankers: one flow (`flow`), and an adapter for each library."""

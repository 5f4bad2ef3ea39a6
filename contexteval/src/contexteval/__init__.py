"""Tells you why your RAG app answered wrongly, and which fix works."""

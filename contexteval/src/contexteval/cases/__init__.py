"""Test cases from files and documents, and back to files."""

"""The documents and instruction files in a folder, and what a run did with each."""

"""The project's own model, which grades answers and writes test cases."""

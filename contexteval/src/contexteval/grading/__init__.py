"""Decides, with no model, whether an answer is plainly right."""

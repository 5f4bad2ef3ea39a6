"""How each model call's context was put together, read from its trace."""

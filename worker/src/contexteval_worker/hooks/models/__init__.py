"""Model calls: one flow (`exchange`), entered from an SDK or from a plain HTTP client."""

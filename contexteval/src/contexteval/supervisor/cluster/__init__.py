"""Pools on the machines of a Dask cluster, behind the interface of one pool."""

"""Runs arbitrary functions on local worker processes or on a Dask cluster."""

"""Work on a Dask cluster. This package is imported only when Dask is asked for."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError("this needs Dask; install it with: pip install 'hyperslab[dask]'") from error

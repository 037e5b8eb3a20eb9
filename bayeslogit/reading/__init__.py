"""A file or frame becomes named columns, with whatever the file declares about them. It knows no formula."""

from bayeslogit.reading.options import File, read
from bayeslogit.reading.rows import Declared, RawRows, Source
from bayeslogit.reading.source import dask_frame, open_source, partitions

__all__ = ["Declared", "File", "RawRows", "Source", "dask_frame", "open_source", "partitions", "read"]

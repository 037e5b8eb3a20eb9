"""A file or frame and a formula become arrays, and a JSON-able spec that rebuilds them for new rows."""

from bayeslogit.tables.bases import weighted_quantiles
from bayeslogit.tables.encoding import Encoded, encode
from bayeslogit.tables.expressions import Values
from bayeslogit.tables.files import File, read, read_chunks
from bayeslogit.tables.outcome import Outcome
from bayeslogit.tables.preparation import prepare
from bayeslogit.tables.rows import RawRows
from bayeslogit.tables.sources import partitions
from bayeslogit.tables.spec import Factor, Predictor, Spec, Term
from bayeslogit.tables.table import Piece, Summary, Table

__all__ = [
    "Encoded",
    "Factor",
    "File",
    "Outcome",
    "Piece",
    "Predictor",
    "RawRows",
    "Spec",
    "Summary",
    "Table",
    "Term",
    "Values",
    "encode",
    "partitions",
    "prepare",
    "read",
    "read_chunks",
    "weighted_quantiles",
]

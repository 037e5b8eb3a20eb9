"""Named columns and a formula become arrays, and a spec that codes new rows in the same way.

    columns -> layout, totals -> cells -> column_types -> decoding -> cleaning -> predictors, outcome -> spec -> table

`preparation` takes training rows through those steps, and `encoding` new rows.
"""

from bayeslogit.data.encoding import Encoded, encode
from bayeslogit.data.outcome import Outcome
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.preparation import prepare
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.spec import Spec
from bayeslogit.data.table import Summary, Table

__all__ = ["Encoded", "Outcome", "Predictor", "RowBlock", "Spec", "Summary", "Table", "encode", "prepare"]

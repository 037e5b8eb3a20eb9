"""How large a model may be. Past these, input is refused before anything is allocated."""

MAX_COLUMNS = 4_000  # of the design, and so also levels of one predictor
MAX_CLASSES = 50
MAX_FORMULA_LENGTH = 50_000  # characters
MAX_NESTING = 30  # brackets, signs and powers inside one another
MAX_TERMS = 10_000  # at any step of expanding a formula, before `-` has removed any
MAX_PRODUCTS = 2_000_000  # factors combined while expanding `:`, `*` and `^`
MAX_DEGREE = 20  # of poly() and bs()
MAX_MAGNITUDE = 1e150  # of a value, so that its square is finite
SAMPLE_ROWS = 100_000  # gathered from Dask partitions
MAX_GROUPS = 5_000_000  # of one factor
MAX_EFFECTS = 5  # for one row, over all its groups: quadrature takes five nodes or more to that power
NAMED_GROUP = 10  # observations, under which neither a report nor a saved model names a group
MAX_IMPUTED_LEVELS = 60  # of a column that is imputed, or auxiliary
MAX_IMPUTED_COLUMNS = 500  # of a design whose gaps are imputed
MAX_IMPUTED_ROWS = 2_000_000  # that rows of frequencies with gaps stand for

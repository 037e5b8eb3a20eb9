"""Stata, SPSS and SAS files, by pyreadstat. Values stay codes, and their labels are declared beside them."""

from bayeslogit.labels import plain
from bayeslogit.reading.options import File
from bayeslogit.reading.rows import Declared, Source

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
}


def open_labelled(file: File) -> Source:
    import pyreadstat

    frame, about = getattr(pyreadstat, READERS[file.path.suffix.lower()])(str(file.path), encoding=file.encoding)
    declared = {
        at: Declared(
            about.column_names_to_labels.get(name) or None,
            {plain(code): label for code, label in about.variable_value_labels.get(name, {}).items()},
            about.variable_measure.get(name),
        )
        for at, name in enumerate(frame.columns)
    }
    return Source(header=tuple(frame.columns), frame=frame, file=file, declared=declared)

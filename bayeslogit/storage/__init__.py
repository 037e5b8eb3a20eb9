"""A model as one netCDF file: arrays and a JSON description, with no pickle and no training rows."""

from bayeslogit.storage.layout import FORMAT_VERSION
from bayeslogit.storage.reading import load
from bayeslogit.storage.writing import refuse_unsaveable, save

__all__ = ["FORMAT_VERSION", "load", "refuse_unsaveable", "save"]

"""Families of emissions. Each is one file here, and a `kernels.Emissions` for its hot loops."""

import pkgutil
from importlib import import_module

from dialstat.hmm.emissions._covariances import covariance_type
from dialstat.hmm.emissions._family import FAMILIES, Family, Settings, extrapolate
from dialstat.hmm.emissions._product import Product

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")

__all__ = ["FAMILIES", "Family", "Product", "Settings", "covariance_type", "extrapolate"]

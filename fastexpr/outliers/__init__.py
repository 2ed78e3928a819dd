"""Single values that stand apart from the rest of their gene."""

from fastexpr.outliers.autoencoder.fit import outrider
from fastexpr.outliers.autoencoder.model import OutriderModel
from fastexpr.outliers.autoencoder.result import Outrider
from fastexpr.outliers.rules import boxplot, gesd, grubbs, mad
from fastexpr.outliers.scan import Outliers

__all__ = ["Outliers", "Outrider", "OutriderModel", "boxplot", "gesd", "grubbs", "mad", "outrider"]

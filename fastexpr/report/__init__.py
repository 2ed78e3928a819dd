"""Self-contained HTML reports, which open offline."""

from fastexpr.report.comparison import de
from fastexpr.report.page import check_output
from fastexpr.report.quality import qc

__all__ = ["check_output", "de", "qc"]

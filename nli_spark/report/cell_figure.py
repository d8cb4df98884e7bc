"""A Matplotlib figure that a notebook draws even where pyplot has not been imported."""

import io

from matplotlib.figure import Figure


class CellFigure(Figure):
    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

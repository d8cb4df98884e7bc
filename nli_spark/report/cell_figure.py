"""A figure for notebooks. It has its own module so that matplotlib is imported only when something is drawn."""

import io

from matplotlib.figure import Figure


class CellFigure(Figure):
    """A figure that displays itself in a notebook cell without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

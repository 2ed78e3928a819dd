"""Draws overview.png from the bladder cancer study of Dyrskjøt et al. (2004).

Usage: python docs/images/overview.py EXPRESSION SAMPLES

The two tables are ``exprs(bladderEset)`` and ``pData(bladderEset)`` of Jeffrey Leek's Bioconductor
package bladderbatch (Artistic-2.0), saved as text.
"""

import sys
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import fastexpr as fx

CREDIT = "Data: 57 bladder arrays of Dyrskjøt et al. (2004), from Bioconductor's bladderbatch"


def main(expression, samples):
    data = fx.read(expression, samples=samples)
    table = fx.de.limma(data, "~ cancer", trend=True).test(("cancer", "Cancer", "Normal"))

    figure = Figure(figsize=(13.5, 4.3), dpi=120, layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(1, 1.15, 1.25))
    fx.plot.pca(data, color="cancer", ax=left).set_title("Samples", fontsize="medium")
    fx.plot.volcano(table, label=4, ax=middle)
    fx.plot.heatmap(data, table["p_value"].nsmallest(80).index, color="cancer", ax=right)
    right.set_title("The 80 strongest differences", fontsize="medium")
    figure.supxlabel(CREDIT, x=0.995, ha="right", fontsize=8, color="0.35")

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    # A palette makes the file a third of the size.
    picture.convert("RGB").quantize(256).save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

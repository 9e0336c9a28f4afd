"""Functions from arrays to arrays, which know nothing of strips, threads or files.

Shapes are written with the same letters throughout this package:

    N       the items of a batch
    C       the input's channels
    H, W    the input's rows and columns
    F       the filters, each of which gives one feature map
    kh, kw  the kernel's rows and columns
    h, w    the output's rows and columns

A window is the part of the input that one output value depends on, and a tap is one position in a window. A
valid correlation multiplies each window that lies wholly inside the input by the kernel, and sums the
products. `correlation.py` is the place to start reading.
"""

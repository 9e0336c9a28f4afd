"""Blur JPEGs with OpenCV, subtract their blur or take their median, to JPEGs of quality 90.

python apply.py gaussian|detail|median AMOUNT OUT_FOLDER IMAGE...
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2

KIND, AMOUNT, OUT, *IMAGES = sys.argv[1:]
CORES = len(os.sched_getaffinity(0))
cv2.setNumThreads(CORES if len(IMAGES) == 1 else 1)


def job(path):
    image = cv2.imread(path)
    if KIND == "median":
        image = cv2.medianBlur(image, int(AMOUNT))
    else:
        blur = cv2.GaussianBlur(image, (0, 0), float(AMOUNT), borderType=cv2.BORDER_REPLICATE)
        image = cv2.subtract(image, blur) if KIND == "detail" else blur
    cv2.imwrite(f"{OUT}/{os.path.basename(path)}", image, [cv2.IMWRITE_JPEG_QUALITY, 90])


list(ThreadPoolExecutor(CORES).map(job, IMAGES))

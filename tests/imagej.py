"""Open files in ImageJ itself, without a screen. It is Debian's `imagej`, run by a Java development kit."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

JAR = Path("/usr/share/java/ij.jar")
REPORT = """
public class Report {
  public static void main(String[] paths) {
    for (String path : paths) {
      var image = new ij.io.Opener().openImage(path);
      var scale = image.getCalibration();
      var line = new StringBuilder(scale.getValueUnit() + ";" + scale.pixelWidth + ";");
      line.append(image.getDisplayRangeMin() + " " + image.getDisplayRangeMax() + ";");
      line.append((image.getProcessor().getLut().getRGB(255) & 0xffffff) + ";");
      for (int page = 1; page <= image.getStackSize(); page++) {
        var plane = image.getStack().getProcessor(page);
        for (int at = 0; at < plane.getPixelCount(); at++) line.append(scale.getCValue(plane.getf(at)) + " ");
      }
      System.out.println(line);
    }
  }
}
"""


class Opened(NamedTuple):
    unit: str
    pixel_width: float
    display_range: list[float]
    top_colour: int
    values: np.ndarray
    """The calibrated values of all the pages, in one row."""


def open_in_imagej(*paths):
    if not (JAR.exists() and shutil.which("javac")):
        pytest.skip("ImageJ and a Java development kit are not installed")
    Path("Report.java").write_text(REPORT)
    command = ["java", "-Djava.awt.headless=true", "-Dfile.encoding=UTF-8", "-cp", JAR, "Report.java"]
    report = subprocess.run(
        [*command, *(Path(path).resolve() for path in paths)], capture_output=True, check=True
    )
    return [
        Opened(
            unit, float(width), list(map(float, shown.split())), int(colour), np.array(values.split(), float)
        )
        for unit, width, shown, colour, values in (
            line.split(";") for line in report.stdout.decode().splitlines()
        )
    ]

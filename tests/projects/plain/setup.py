import glob
import os

from setuptools import Extension, setup

with open("scale.txt") as file:
    macros = [("SCALE", file.read().strip()), ("OFFSET", os.environ.get("DEMO_OFFSET", "0"))]

sources = sorted(glob.glob("csrc/*.c"))
setup(ext_modules=[Extension("demo._C", sources, include_dirs=["../common"], define_macros=macros)])

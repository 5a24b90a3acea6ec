"""Putting compiles off, to run them side by side, must not change what any extension gets."""

import textwrap

import pytest

from support.toolkits import script

MODULE = """
    #include <Python.h>
    int which(void);
    static PyObject* value(PyObject* self, PyObject* unused) { return PyLong_FromLong(which()); }
    static PyMethodDef methods[] = {{"value", value, METH_NOARGS, NULL}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""
SETUP = """
import copy, os, subprocess, sysconfig
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class custom(build_ext):
{methods}

extensions = [
    Extension(f"demo.n{{n}}._C", {sources}, define_macros=[("N", n)], swig_opts=[n]) for n in "12"
]
setup(ext_modules=extensions, cmdclass=dict(build_ext=custom))
"""
SETS_THE_LINKER_AS_IT_COMPILES = """
    def build_extensions(self):
        plain, linker = self.compiler.compile, self.compiler.linker_so

        def compile(sources, **options):
            self.compiler.linker_so = [*linker, "-fPIC", options["macros"][0][1] + ".c"]
            return plain(sources, **options)

        self.compiler.compile = compile
        super().build_extensions()
"""
COPIES_THE_COMPILER = """
    def build_extension(self, extension):
        shared, self.compiler = self.compiler, copy.deepcopy(self.compiler)
        self.compiler.linker_so += ["-fPIC", extension.define_macros[0][1] + ".c"]
        super().build_extension(extension)
        self.compiler = shared
"""
HAS_NO_COMPILER = """
    def run(self):
        self.build_extensions()

    def build_extension(self, extension):
        sources = ["module.c", extension.define_macros[0][1] + ".c"]
        flags = ["-shared", "-fPIC", "-I" + sysconfig.get_path("include")]
        subprocess.check_call(["cc", *flags, *sources, "-o", self.get_ext_fullpath(extension.name)])
"""
# It is called as `swig -python N -o which_wrap.c which.i`.
SWIG = '#!/bin/sh\necho "int which(void) { return $2; }" > "$4"\n'


@pytest.mark.parametrize(
    ("methods", "sources"),
    [
        pytest.param(SETS_THE_LINKER_AS_IT_COMPILES, ["module.c"], id="linker"),
        pytest.param(COPIES_THE_COMPILER, ["module.c"], id="copy"),
        pytest.param(HAS_NO_COMPILER, ["module.c"], id="no-compiler"),
        pytest.param("pass", ["module.c", "which.i"], id="generated-source"),
    ],
)
def test_each_extension_is_built_as_the_project_asked(plain, tmp_path, methods, sources):
    methods = textwrap.indent(textwrap.dedent(methods), "    ")
    plain.write("setup.py", SETUP.format(methods=methods, sources=sources))
    plain.write("module.c", MODULE)
    plain.write("which.i", "")
    for number in "12":
        plain.write(f"demo/n{number}/__init__.py", "")
        plain.write(f"{number}.c", f"int which(void) {{ return {number}; }}")
    script(tmp_path / "bin/swig", SWIG)
    path = f"{tmp_path / 'bin'}:{plain.environ['PATH']}"
    code = "import demo.n1._C as one, demo.n2._C as two; print(one.value(), two.value())"
    assert plain.prints(code, GPUBUILD_BUILD_JOBS=2, PATH=path) == "1 2"

"""Builds the Python package, with a libtutti of its own inside.

That library is configured and made in a copy of the tree, unless LIBTUTTI names one that is built already.
The back end for PyTorch is built if PyTorch can be imported, which takes pip's --no-build-isolation.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TOP = Path(__file__).resolve().parent
SONAME = "libtutti.so.0"
WARNINGS = ["-Wall", "-Wextra", "-Wconversion"]


def read_version() -> str:
    versions: list[str] = re.findall(r"AC_INIT\(\[Tutti\], \[(.*?)\]", (TOP / "configure.ac").read_text())
    return versions[0]


def copy_sources(copy: Path) -> None:
    """Leaves out what a build in the tree itself has made, and folders of the user's such as a virtual environment."""
    products = shutil.ignore_patterns("*.o", "*.lo", "*.la", ".libs", ".deps", ".dirstamp", "__pycache__")
    for folder in ("bench", "build-aux", "doc", "include", "src", "tests"):
        if (TOP / folder).is_dir():
            shutil.copytree(TOP / folder, copy / folder, ignore=products)
    for pattern in ("aclocal.m4", "autogen.sh", "configure", "configure.ac", "Makefile.am", "*.in"):
        for file in TOP.glob(pattern):
            shutil.copy2(file, copy)


def make_library(copy: Path) -> Path:
    copy_sources(copy)
    if not (copy / "configure").exists():
        subprocess.run(["./autogen.sh"], cwd=copy, check=True)
    subprocess.run(["./configure", "--quiet", "--without-mpi", "--disable-static"], cwd=copy, check=True)
    subprocess.run(["make", f"-j{len(os.sched_getaffinity(0))}", "libtutti.la"], cwd=copy, check=True)
    return copy / ".libs" / SONAME


class BuildWithLibrary(build_ext):
    def run(self) -> None:
        library = Path(self.build_lib, "tutti", SONAME).resolve()
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as copy:
            shutil.copy(os.environ.get("LIBTUTTI") or make_library(Path(copy)), library)
        for extension in self.extensions:
            extension.extra_link_args += [str(library), "-Wl,-rpath,$ORIGIN"]
        # What an earlier build has left may be for another PyTorch.
        self.force = True
        super().run()


def describe_backend() -> Extension:
    import torch
    from torch.utils import cpp_extension

    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    headers = [f"-isystem{path}" for path in cpp_extension.include_paths()]
    return Extension(
        "tutti._c10d",
        ["src/python/c10d/module.cpp"],
        include_dirs=["include"],
        library_dirs=cpp_extension.library_paths(),
        libraries=["c10", "torch_cpu", "torch_python"],
        extra_compile_args=["-std=c++20", "-g0", "-fvisibility=hidden", abi, *WARNINGS, *headers],
    )


extensions = [
    Extension(
        "tutti._native",
        sorted(str(path) for path in Path("src/python/native").glob("*.c")),
        include_dirs=["include"],
        extra_compile_args=["-std=c11", "-fvisibility=hidden", *WARNINGS],
    )
]
if importlib.util.find_spec("torch"):
    extensions.append(describe_backend())
else:
    print("PyTorch cannot be imported here, so its back end is left out.")

setup(version=read_version(), ext_modules=extensions, cmdclass={"build_ext": BuildWithLibrary})

import multiprocessing
import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Contraction into fused multiply-adds is the only liberty taken with floating point.
FLAGS = ["-g0", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"]
if "-fsanitize" not in os.environ.get("CFLAGS", ""):
    FLAGS.append("-O3")
# Free-threaded Python has no stable ABI, so it gets a wheel for each version.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
# Cython puts its memoryviews and function objects here once, instead of in every module.
SHARED = "dialstat.kernels._cython"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
    "freethreading_compatible": True,
}


class BuildWithFlags(build_ext):
    def build_extensions(self):
        """Cython runs here, so that reading the metadata or making an sdist does not need it to."""
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=["src"],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SHARED,
            # Workers that are not forked would run this file again.
            nthreads=self.parallel if multiprocessing.get_start_method() == "fork" else 0,
        )
        in_c = {extension.name: extension for extension in translated}
        for extension in self.extensions:
            extension.sources = in_c[extension.name].sources
            extension.depends = in_c[extension.name].depends
        super().build_extensions()

    def build_extension(self, extension):
        msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = ["/std:c11"] if msvc else FLAGS
        super().build_extension(extension)


def extension(name, sources=(), depends=()):
    return Extension(
        name,
        [path.as_posix() for path in sources],
        include_dirs=["csrc"],
        depends=[path.as_posix() for path in depends],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )


def kernel(source):
    """The module `simd` holds all of csrc, and the others call it through a table."""
    csrc = sorted(Path("csrc").glob("*" if source.stem == "simd" else "dialstat.h"))
    name = ".".join(source.with_suffix("").parts[1:])
    return extension(name, [source, *(path for path in csrc if path.suffix == ".c")], csrc)


kernels = [kernel(source) for source in sorted(Path("src/dialstat").rglob("*.pyx"))]
kernels.sort(key=lambda module: -len(module.sources))  # the longest to compile starts first

setup(
    ext_modules=[*kernels, extension(SHARED)],
    cmdclass={"build_ext": BuildWithFlags},
    options={
        "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
        "build_ext": {"parallel": os.cpu_count()},
    },
)

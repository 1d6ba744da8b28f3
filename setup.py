import multiprocessing
import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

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
# The threads read the clock with timespec_get, which macOS lacked before 10.15.
os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "11.0")
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}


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
        if self.for_windows():
            self.build_with_clang(extension)
        else:
            super().build_extension(extension)

    def get_ext_filename(self, name):
        """Setuptools names a module for the system that builds it, which may be Linux."""
        filename = super().get_ext_filename(name)
        return filename.split(".")[0] + ".pyd" if self.for_windows() else filename

    def for_windows(self):
        return (self.plat_name or sysconfig.get_platform()).startswith("win")

    def build_with_clang(self, extension):
        """MSVC has no vector types. Zig's package holds Clang, with the headers of Windows."""
        if self.plat_name not in WINDOWS_TARGETS:
            raise PlatformError("dialstat needs a 64-bit Python")
        output = Path(self.get_ext_fullpath(extension.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        python = "python3.lib" if STABLE_ABI else f"python3{sys.version_info.minor}t.lib"
        libraries = [path for folder in self.library_dirs for path in Path(folder).glob(python)]
        self.spawn([
            # Without a target, Zig would compile for this very processor.
            sys.executable, "-m", "ziglang", "cc", "-target", WINDOWS_TARGETS[self.plat_name],
            "-shared", "-s", *FLAGS, "-fwrapv", "-DMS_WIN64",
            *(f"-D{name}={value}" for name, value in extension.define_macros),
            *(f"-I{folder}" for folder in extension.include_dirs + self.include_dirs),
            *extension.sources, *map(str, libraries[:1]), "-o", str(output),
        ])  # fmt: skip
        output.with_suffix(".lib").unlink()  # for linking to the module, which nothing does


def extension(name, sources=(), depends=()):
    return Extension(
        name,
        [path.as_posix() for path in sources],
        include_dirs=["csrc"],
        depends=[path.as_posix() for path in depends],
        define_macros=[
            ("Py_LIMITED_API", "0x030B0000") if STABLE_ABI else ("Py_GIL_DISABLED", "1")
        ],
        extra_compile_args=FLAGS,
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

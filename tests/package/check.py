"""check.py WAY CMAKE CXX [NVCC]: builds and runs a user's project that gets plenum that way."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

way, cmake, cxx, *nvcc = sys.argv[1:]
here = Path(__file__).resolve().parent
git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
git += ["-c", "commit.gpgsign=false", "-c", "protocol.file.allow=always"]


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    subprocess.run(command, cwd=cwd, env=environment, check=True)


def make_repository(path):
    parts = ("include", "cmake", "tests", "examples", "benchmarks")
    for part in parts:
        shutil.copytree(here.parents[1] / part, path / part)
    for part in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(here.parents[1] / part, path)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "plenum"], ["tag", "pinned"]):
        run(*git, *step, cwd=path)


def provide(plenum, user, work):
    """Makes plenum available to the user's project, and gives the setting that says where."""
    if way == "submodule":
        run(*git, "init", "-q", cwd=user)
        run(*git, "submodule", "-q", "add", plenum, "plenum", cwd=user)
        return "-DVENDORED=ON"
    if way == "fetch_content":
        return f"-DURL={plenum.as_uri()}"

    run(cmake, "-S", plenum, "-B", work / "ours", "-GNinja", f"-DCMAKE_CXX_COMPILER={cxx}")
    if way == "install":
        run(cmake, "--install", work / "ours", "--prefix", work / "prefix")
        prefix = (work / "prefix").rename(work / "moved prefix")
    else:
        run(cmake, "--build", work / "ours", "--target", "package")
        (archive,) = (work / "ours").glob("plenum-*.tar.gz")
        run(cmake, "-E", "tar", "xf", archive, cwd=work)
        (prefix,) = work.glob("plenum-*")
    shutil.rmtree(plenum)
    shutil.rmtree(work / "ours")
    return f"-DCMAKE_PREFIX_PATH={prefix}"


def build_with_cmake(user, build, setting, compilers):
    run(cmake, "-S", user, "-B", build, "-GNinja", setting, *compilers)
    run(cmake, "--build", build, "--parallel", "1")
    objects = {path.name for path in build.rglob("*.dir/**/*.o")}
    ours = objects - {"main.cpp.o", "ranks.cpp.o", "ranks.cu.o"}
    if "-DCOMPILED=ON" in compilers:
        assert "plenum_compiled.cpp.o" in ours
    else:
        assert not ours, "plenum built something"
    run(build / "consumer")


def use_installed_nccl(plenum, work):
    """Only the packaging is tested here, so one function stands in for the library's source."""
    (plenum / "include/plenum/interop/nccl.cuh").write_text(
        'extern "C" int ncclGetVersion(int* version) { return *version = 7, 0; }\n'
    )
    tools = ["-GNinja", f"-DCMAKE_CXX_COMPILER={cxx}"]
    cuda = [f"-DCMAKE_CUDA_COMPILER={nvcc[0]}", "-DCMAKE_CUDA_ARCHITECTURES=75"]
    run(cmake, "-S", plenum, "-B", work / "ours", "-DPLENUM_BUILD_NCCL=ON", *tools, *cuda)
    run(cmake, "--build", work / "ours")
    run(cmake, "--install", work / "ours", "--prefix", work / "prefix")
    shutil.rmtree(work / "ours")
    prefix = (work / "prefix").rename(work / "moved prefix")
    toolkit = f"-DCUDAToolkit_ROOT={Path(nvcc[0]).parents[1]}"
    user = here / "nccl_consumer"
    build_with_cmake(user, work / "build", f"-DCMAKE_PREFIX_PATH={prefix}", [*tools, toolkit])


with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    plenum = work / "plenum"
    user = Path(shutil.copytree(here / "consumer", work / "user"))
    make_repository(plenum)
    if way == "bare":
        flags = ["-std=c++20", "-DALL_TRANSPORTS", "-I", plenum / "include"]
        run(cxx, *flags, "-c", "main.cpp", cwd=user)
        rest = [*nvcc, "ranks.cu"] if nvcc else [cxx, "ranks.cpp"]
        run(*rest, *flags, "main.o", "-o", "consumer", cwd=user)
        run(user / "consumer")
    elif way == "nccl":
        use_installed_nccl(plenum, work)
    else:
        setting = provide(plenum, user, work)
        compilers = [f"-DCMAKE_CXX_COMPILER={cxx}"]
        # The other ways end in the same CMake code as this one, and go without CUDA.
        if nvcc and way == "install":
            compilers += [f"-DCMAKE_CUDA_COMPILER={nvcc[0]}", "-DCMAKE_CUDA_ARCHITECTURES=75"]
        if way == "install":
            compilers += ["-DCOMPILED=ON"]
        build_with_cmake(user, work / "build", setting, compilers)

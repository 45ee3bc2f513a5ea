# shellcheck shell=bash
# What the `run` scripts share: installing what is missing, and configuring a build under build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

fail() {
  echo "$*" >&2
  exit 1
}

# Whether there is a command of this name, or a header if it ends in .h or .hpp.
have() {
  case $1 in
    *.h | *.hpp) echo "#include <$1>" | "${CXX:-c++}" -std=c++20 -E -x c++ - ;;
    *) command -v "$1" ;;
  esac &>/dev/null
}

# need PACKAGE:THING[,THING]...  Installs each Debian package unless one of its things is there.
need() {
  local entry thing things missing=()
  for entry; do
    IFS=, read -ra things <<<"${entry#*:}"
    for thing in "${things[@]}"; do have "$thing" && continue 2; done
    missing+=("${entry%%:*}")
  done
  ((${#missing[@]})) || return 0

  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  have apt-get || fail "Install what Debian calls: ${missing[*]}"
  echo "Installing ${missing[*]}" >&2
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends "${missing[@]}"; } >&2 ||
    fail "Could not install ${missing[*]}; install them, and run this again"
}

# need_python DIRECTORY REQUIREMENT...  Makes a virtual environment that has them.
need_python() {
  local directory=$1
  shift
  [[ -f $directory/installed && $(<"$directory/installed") == "$*" ]] && return
  need python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:
  echo "Installing $* in $directory" >&2
  { python3 -m venv "$directory" && "$directory/bin/pip" install --quiet "$@"; } >&2 ||
    fail "Could not install $* with pip"
  echo "$*" >"$directory/installed"
}

# The libraries of clang's sanitizers and fuzzer.
need_clang_runtime() {
  [[ -n $(find "$(clang++-22 -print-resource-dir)" -name 'libclang_rt.fuzzer*') ]] || need libclang-rt-22-dev:
}

have_gpu() {
  [[ ${CUDA_VISIBLE_DEVICES-all} != "" && $(nvidia-smi -L 2>/dev/null) == GPU* ]]
}

# Sets CUDACXX. Without a toolkit it fetches NVIDIA's wheels, since Debian's CUDA is too old.
need_nvcc() {
  CUDACXX=${CUDACXX:-$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc || true)}
  if [[ -z $CUDACXX ]]; then
    need_python "$root/build/cuda" 'cuda-toolkit[nvcc,cccl,cudart,crt,nvvm,nvtx]==13.0.*'
    local wheels=("$root"/build/cuda/lib/python3*/site-packages/nvidia/cu13)
    ln -sfn lib "${wheels[0]}/lib64"
    ln -sfn libcudart.so.13 "${wheels[0]}/lib/libcudart.so"
    CUDACXX=${wheels[0]}/bin/nvcc
  fi
  export CUDACXX
  [[ $("$CUDACXX" --version) =~ release\ (12\.9|1[3-9]\.) ]] ||
    fail "$CUDACXX is older than CUDA 12.9; set CUDACXX to a newer nvcc"
}

# configure NAME CMAKE-ARGUMENT...  Configures build/NAME, for this machine's GPUs or the oldest.
configure() {
  local build=$root/build/$1 architectures=75 log
  shift
  have_gpu && architectures=native
  log=$(CUDAARCHS=${CUDAARCHS:-$architectures} cmake -S "$root" -B "$build" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" 2>&1) || fail "$log"
}

need g++:"${CXX:-c++}" cmake:cmake ninja-build:ninja libboost-dev:boost/version.hpp

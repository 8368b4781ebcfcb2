# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh, which reads this file, sets `build`.
# Finds NVIDIA's headers, or fetches them with NVRTC. The driver is only ever asked for its version.
# Versions are written as NVIDIA's headers write them: 12040 is 12.4.

oldest_cuda=12000
newest_cuda_major=13
# For the simulated driver, on a machine that has no real one.
simulated_cuda=13000

# Prints the newest CUDA that the driver supports, or nothing without a driver.
driver_version() {
  python3 -I -S - 2>/dev/null <<'END' || true
import ctypes
version = ctypes.c_int(0)
if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value:
    print(version.value)
END
}

# Prints the folders where a toolkit's headers may be. CUDA_HOME, if set, is the only place.
toolkit_folders() {
  local nvcc
  if [[ -n ${CUDA_HOME:-} ]]; then
    echo "$CUDA_HOME/include"
    return
  fi
  printf '%s\n' /usr/local/cuda/include /opt/cuda/include /usr/include
  if nvcc=$(command -v nvcc); then echo "${nvcc%/bin/nvcc}/include"; fi
}

# headers_suit FOLDER [DRIVER_VERSION]: code from one major version does not load on an older one's driver.
headers_suit() {
  local version
  [[ -f $1/cuda.h && -f $1/nvrtc.h ]] || return 1
  version=$(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3; exit }' "$1/cuda.h")
  ((${version:-0} >= oldest_cuda && version / 1000 <= ${2:-$version} / 1000))
}

# wheels_for VERSION [HAS_DRIVER]: prints pip's requirements for the newest wheels that such a driver runs.
wheels_for() {
  local major=$(($1 / 1000)) minor=$(($1 % 1000 / 10)) suffix="" name
  if ((major > newest_cuda_major)); then major=$newest_cuda_major minor=99; fi
  if ((major == 12)); then suffix=-cu12; fi
  # The runtime's wheel is here for cuda.h.
  for name in nvidia-cuda-runtime nvidia-cuda-nvrtc; do
    echo "$name$suffix>=$major,<$major.$((minor + 1))"
  done
  # The rest is a large download that only a real GPU repays.
  [[ -n ${2:-} ]] || return 0
  echo "nvidia-cudnn-cu$major>=9,<10"
  echo "nvidia-nccl-cu$major>=2,<3"
  # cuBLASLt's header includes those of the other two.
  for name in nvidia-cublas nvidia-cuda-cccl "nvidia-cuda-$( ((major == 12)) && echo nvcc || echo crt)"; do
    echo "$name$suffix>=$major,<$((major + 1))"
  done
}

# fetch_wheels VERSION [HAS_DRIVER]: leaves build/nvidia/include and build/nvidia/lib, or else no build/nvidia.
fetch_wheels() {
  local wheels staging=$build/nvidia.partial package
  mapfile -t wheels < <(wheels_for "$@")
  say "no suitable CUDA toolkit, so fetching NVIDIA's wheels into build/nvidia: ${wheels[*]}"
  rm -rf "$staging" "$build/nvidia"
  build_pip install --no-deps --only-binary :all: --no-compile --target "$staging/wheels" "${wheels[@]}" || return
  # CUDA 12 has a folder for each wheel, and CUDA 13 has one for all.
  for package in "$staging"/wheels/nvidia/*/{include,lib}; do
    cp -rlf "$package" "$staging" || return
  done
  rm -rf "$staging/wheels"
  mv "$staging" "$build/nvidia"
}

# provide_cuda required|optional: sets `cuda_options` for Meson. Where CUDA is optional, wheels are fetched
# only for a real driver.
provide_cuda() {
  local driver folder folders found=""
  driver=$(driver_version)
  if [[ -n $driver ]] && ((driver < oldest_cuda)); then
    say "the NVIDIA driver is too old: CUDA 12 needs version 525 or later"
    driver=""
  fi
  mapfile -t folders < <(toolkit_folders)
  for folder in "${folders[@]}" "$build/nvidia/include"; do
    if [[ -z $found ]] && headers_suit "$folder" "$driver"; then found=$folder; fi
  done
  if [[ -z $found && ($1 == required || -n $driver) ]]; then
    if fetch_wheels "${driver:-$simulated_cuda}" "$driver"; then
      found=$build/nvidia/include
    elif [[ $1 == required ]]; then
      die "could not fetch NVIDIA's wheels; install the CUDA toolkit, or set CUDA_HOME to it"
    else
      say "could not fetch NVIDIA's wheels, so this build is for the CPU only"
    fi
  fi
  # A toolkit comes without cuDNN.
  if [[ -n $driver && -n $found && ! -f $found/cudnn_graph.h && ! -f /usr/include/cudnn_graph.h ]]; then
    say "$found has no cuDNN 9, so convolutions on the GPU will be slow; see docs/gpu.md"
  fi
  # shellcheck disable=SC2034  # Read by the caller.
  cuda_options=("-Dcuda=$([[ -n $found ]] && echo enabled || echo disabled)" "-Dnvidia_include_dir=$found")
}

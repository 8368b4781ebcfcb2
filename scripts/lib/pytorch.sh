# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh sets $build.
# PyTorch, for exporting models and as the benchmarks' peer. kiln itself never needs it.

pytorch_version=2.13

# Installs PyTorch with its C++ headers, torchvision, transformers and timm in build/peer, once.
install_pytorch() {
  local stamp=$build/peer/.has-$pytorch_version
  [[ -f $stamp ]] && return
  rm -rf "$build/peer"
  if command -v micromamba >/dev/null; then
    say "installing conda-forge's pytorch-cpu in build/peer"
    micromamba create --quiet --yes --prefix "$build/peer" --channel conda-forge \
      "pytorch-cpu=$pytorch_version" torchvision safetensors pip
  else
    say "installing PyPI's torch in build/peer, which takes several GB"
    install_packages pip
    python3 -m venv "$build/peer"
    "$build/peer/bin/pip" install --quiet --disable-pip-version-check "torch==$pytorch_version.*" torchvision safetensors
  fi
  "$build/peer/bin/pip" install --quiet --disable-pip-version-check transformers timm
  touch "$stamp"
}

# install_onnxruntime PYTHON: the other peer of exported models, and what exports to it.
install_onnxruntime() {
  "$1" -c 'import onnxruntime, onnxscript' 2>/dev/null ||
    "$1" -m pip install --quiet --disable-pip-version-check onnxruntime onnx onnxscript
}

# find_exporter MODULES [PYTHON]: sets $exporter to the user's own Python if it has the modules and a PyTorch
# that is recent enough, and else to the one in build/peer.
find_exporter() {
  exporter=${2:-python3}
  "$exporter" -c "import sys, torch, $1; sys.exit(torch.__version__ < '2.10')" 2>/dev/null && return
  install_pytorch
  exporter=$build/peer/bin/python
}

# export_once SCRIPT FILE [PYTHON]: has a script write a model.
export_once() {
  [[ -f $2 ]] && return
  find_exporter transformers "${3:-}"
  say "exporting ${2#"$root"/}"
  mkdir -p "$(dirname "$2")"
  "$exporter" -B "$1" "$2" || die "the export failed"
}

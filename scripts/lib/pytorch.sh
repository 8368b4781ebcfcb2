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

# export_once SCRIPT FILE [PYTHON]: has a script write a model, with the user's own PyTorch if that is recent enough.
export_once() {
  local python=${3:-python3} probe='import sys, torch, transformers; sys.exit(torch.__version__ < "2.10")'
  [[ -f $2 ]] && return
  if ! "$python" -c "$probe" 2>/dev/null; then
    install_pytorch
    python=$build/peer/bin/python
  fi
  say "exporting ${2#"$root"/}"
  mkdir -p "$(dirname "$2")"
  "$python" -B "$1" "$2" || die "the export failed"
}

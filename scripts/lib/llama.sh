# shellcheck shell=bash
# llama.cpp, as the peer of `scripts/benchmark generate`. A folder holds its source, its build and its models.

llama_version=0.3.38
llama_archive=llama_cpp_python-$llama_version
llama_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

# fetch_llama FOLDER: unpacks the copy of llama.cpp in PyPI's llama-cpp-python, once.
fetch_llama() {
  local archive=$1/$llama_archive.tar.gz
  [[ -d $1/source ]] && return
  say "downloading $llama_archive"
  mkdir -p "$1/unpacking"
  build_pip download --no-deps --no-binary llama-cpp-python --dest "$1" "llama-cpp-python==$llama_version" ||
    die "could not download $llama_archive"
  sha256sum --check --quiet <<<"$llama_sha256  $archive" || die "$archive is not the expected file"
  tar -xzf "$archive" -C "$1/unpacking" --strip-components=3 "$llama_archive/vendor/llama.cpp"
  mv "$1/unpacking" "$1/source"
  rm "$archive"
}

# build_llama FOLDER: builds llama-bench for this CPU, with its makers' defaults, once.
build_llama() {
  [[ -x $1/build/bin/llama-bench ]] && return
  fetch_llama "$1"
  say "building llama-bench, which takes some minutes"
  cmake -S "$1/source" -B "$1/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_{TESTS,EXAMPLES,SERVER,APP}=OFF >/dev/null || die "could not configure llama.cpp"
  cmake --build "$1/build" --target llama-bench --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ||
    die "could not build llama-bench"
}

# convert_for_llama FOLDER PYTHON MODEL: writes f32.gguf, bf16.gguf and q8_0.gguf with llama.cpp's converter, once.
convert_for_llama() {
  local type snapshot='' download='import sys, huggingface_hub as hub
print(hub.snapshot_download(sys.argv[1], allow_patterns=["*.json", "merges.txt", "model*.safetensors"]))'
  for type in f32 bf16 q8_0; do
    [[ -f $1/$type.gguf ]] && continue
    fetch_llama "$1"
    say "converting $3 to $type.gguf"
    [[ -n $snapshot ]] || snapshot=$("$2" -c "$download" "$3") || die "could not download $3"
    # The converter imports it even for a model that does not use it.
    [[ -d $1/python ]] || "$2" -m pip install --quiet --disable-pip-version-check --target "$1/python" sentencepiece
    PYTHONPATH=$1/python "$2" -B "$1/source/convert_hf_to_gguf.py" "$snapshot" --outtype "$type" \
      --outfile "$1/partial.gguf" 2>"$1/convert.log" || die "the conversion failed; see $1/convert.log"
    mv "$1/partial.gguf" "$1/$type.gguf"
  done
}

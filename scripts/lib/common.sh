# shellcheck shell=bash
# What the scripts share: messages, packages and the build. Only a program's own output goes to stdout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
# shellcheck source=scripts/lib/cuda.sh
source "$root/scripts/lib/cuda.sh"

say() { printf 'kiln: %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# Waits for any other script that is changing build/, and holds it until `unlock_build` or the script's end.
lock_build() {
  mkdir -p "$build"
  exec 9>"$build/.scripts.lock"
  flock -n 9 || { say "waiting for another script that is using $build" && flock 9; }
}

unlock_build() { exec 9>&-; }

# packages_for NEED...
packages_for() {
  awk -v wanted=" $* " '!/^#/ {
    count = split($2, needs, ",")
    for (i = 1; i <= count; i++) if (index(wanted, " " needs[i] " ")) { print $1; next }
  }' "$root/scripts/packages.txt"
}

# missing_packages PACKAGE...
missing_packages() {
  local installed package
  # dpkg-query fails if it has never heard of one of them.
  installed=$(dpkg-query --show --showformat '${Package}=${db:Status-Status}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "$package=installed" <<<"$installed" || echo "$package"
  done
}

# install_packages NEED...
install_packages() {
  local wanted missing as_root=()
  mapfile -t wanted < <(packages_for "$@")
  ((${#wanted[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; it needs the equivalents of: ${wanted[*]}"
    return
  fi
  mapfile -t missing < <(missing_packages "${wanted[@]}")
  ((${#missing[@]} > 0)) || return 0

  if (($(id -u) != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; run this as root first: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with apt-get: ${missing[*]}"
  # One broken third-party source fails the update, although the packages can usually still be installed.
  "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying with the lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=120 "${missing[@]}" >/dev/null || die "could not install: ${missing[*]}"
  # Meson has to look again for what it did not find.
  rm -f "$build/.script-options" "$build"/*/.script-options
}

# Runs pip in a virtual environment of build/'s own.
build_pip() {
  if [[ ! -x $build/venv/bin/pip ]]; then
    install_packages pip
    python3 -m venv --clear "$build/venv"
  fi
  "$build/venv/bin/pip" --quiet --disable-pip-version-check "$@"
}

# configure FOLDER [MESON_OPTION...]: runs Meson, unless it has already run with these options.
configure() {
  local folder=$1 stamp=$1/.script-options again=() log
  shift
  if [[ -f $folder/build.ninja ]]; then
    [[ -f $stamp && $(<"$stamp") == "$*" ]] && return
    again=(--reconfigure)
  fi
  say "configuring ${folder#"$root"/}"
  log=$(meson setup "${again[@]}" "$@" "$folder" "$root" 2>&1) || die "Meson failed:"$'\n'"$log"
  printf '%s' "$*" >"$stamp"
}

# joined COMMAND [ARGUMENT...]: calls COMMAND with the options of a unity build after its arguments, and if that
# fails, with those of an ordinary one. Unoptimised, most of a file's compile time goes to the standard templates,
# which joined files share.
joined() {
  "$@" -Dunity=on -Dunity_size=24 && return
  say "the unity build failed, so each file is compiled alone; if two private names clash above, rename one"
  "$@" -Dunity=off
}

# prepare_build CUDA [MESON_OPTION...]: configures build/. CUDA is `required` or `optional`.
prepare_build() {
  provide_cuda "$1"
  configure "$build" "${cuda_options[@]}" -Dprograms=enabled "${@:2}"
}

# compile FOLDER [TARGET...]
compile() {
  # Ninja announces itself even when there is nothing to do.
  [[ $(ninja -C "$1" -n "${@:2}" 2>&1) == *"no work to do"* ]] || ninja -C "$1" -j "$(nproc)" "${@:2}"
}

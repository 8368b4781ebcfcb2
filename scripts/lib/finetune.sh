# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh sets $root and $build.
# What scripts/run does for kiln-finetune alone.

# In the array `arguments`, replaces a ready-made model's name with its folder, which is exported if need be.
export_finetune_folder() {
  local i name folder
  for i in "${!arguments[@]}"; do
    case ${arguments[i]} in -h | --help) return ;; esac
  done
  for i in "${!arguments[@]}"; do
    name=${arguments[i]}
    [[ $name == distilbert || $name == resnet18 ]] || continue
    [[ ! -f $name/train.pt2 ]] || continue
    folder=$build/models/finetune/$name
    if [[ ! -f $folder/about.json ]]; then
      install_packages "$name"
      find_exporter 'transformers, timm'
      say "exporting ${folder#"$root"/}"
      "$exporter" -B "$root/examples/finetune/export.py" "$folder" "$name" || die "the export failed"
    fi
    arguments[i]=$folder
    return
  done
}

# run_until_saved mpirun ARGUMENT...: mpirun answers Ctrl-C by killing its ranks, before they can save. So it
# runs out of the terminal's reach, and gets SIGUSR1, which it passes on. A second signal does end it.
run_until_saved() {
  local job status=0
  setsid "$1" --quiet "${@:2}" &
  job=$!
  trap 'trap "kill $job" INT TERM HUP; kill -USR1 "$job"' INT TERM HUP USR1
  # A signal ends the wait early.
  while kill -0 "$job" 2>/dev/null; do wait "$job" && status=0 || status=$?; done
  exit "$status"
}

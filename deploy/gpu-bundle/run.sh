#!/usr/bin/env bash
# Tests and measures Baton on this host's GPU, and writes one report.
# It needs no Go and no network, and a failure does not stop it.
set -uo pipefail

BUNDLE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=deploy/gpu-bundle/plan.sh
source "$BUNDLE/plan.sh"
# shellcheck source=deploy/gpu-bundle/steps.sh
source "$BUNDLE/steps.sh"
# shellcheck source=deploy/gpu-bundle/supervise.sh
source "$BUNDLE/supervise.sh"
# shellcheck source=deploy/gpu-bundle/diagnose.sh
source "$BUNDLE/diagnose.sh"
# shellcheck source=deploy/gpu-bundle/report.sh
source "$BUNDLE/report.sh"

usage() {
	cat <<-EOF
		usage: run.sh [--out FOLDER] [--seconds N] [--model FOLDER] [--small] [STEP...]
		  --out      where report.md, log.txt and nccl/ go (gpu-report)
		  --seconds  the limit for the whole run, which the steps share (at most $MAX_SECONDS)
		  --model    a copy of HuggingFaceTB/SmolLM2-135M-Instruct, for the step real-model
		  --small    toy sizes, and PyTorch on the CPU: for make gpu-bundle-check
		  STEP       only these, of: ${STEPS[*]}
		PYTHON names an interpreter that has torch and transformers (python3).
		BATON_PTX_DIR names a folder of changed kernels, such as compile-kernels.sh makes.
	EOF
}

refuse() {
	echo "run.sh: $1" >&2
	usage >&2
	exit 2
}

OUT=gpu-report total_seconds='' CHOSEN=()
export SMALL=false
while (($#)); do
	case $1 in
	--out) OUT=${2-} && shift ;;
	--seconds)
		[[ ${2-} =~ ^[1-9][0-9]{0,5}$ ]] || refuse "--seconds needs a number from 1 to 999999"
		total_seconds=$2 && shift
		;;
	--model)
		[[ -f ${2-}/config.json ]] || refuse "--model needs a folder that has a config.json"
		BATON_TEST_MODEL=$(cd "$2" && pwd) && export BATON_TEST_MODEL && shift
		;;
	--small) SMALL=true ;;
	-h | --help) usage && exit ;;
	*)
		[[ $1 != *' '* && " ${STEPS[*]} " == *" $1 "* ]] || refuse "there is no step or option '$1'"
		[[ " ${CHOSEN[*]} " == *" $1 "* ]] || CHOSEN+=("$1")
		;;
	esac
	shift
done
[[ $OUT ]] || refuse "--out needs a folder"
((${#CHOSEN[@]})) || CHOSEN=("${DEFAULT_STEPS[@]}")
# The report learns from doctor what it ran on.
[[ " ${CHOSEN[*]} " == *" doctor "* ]] || CHOSEN=(doctor "${CHOSEN[@]}")
scale_limits "$total_seconds" "${CHOSEN[@]}"

# Tests run in folders of their own, so paths must be absolute.
if [[ ${BATON_PTX_DIR-} ]]; then
	BATON_PTX_DIR=$(cd "$BATON_PTX_DIR" && pwd) || refuse "BATON_PTX_DIR does not name a folder"
fi
mkdir -p "$OUT/nccl" && OUT=$(cd "$OUT" && pwd) && : >"$OUT/report.md" && SCRATCH=$(mktemp -d) || exit 2
rm -f "$OUT"/nccl/*.{log,part}
trap 'rm -rf "$SCRATCH"' EXIT
trap interrupt INT TERM HUP
ulimit -c 0

export BUNDLE SCRATCH TMPDIR=$SCRATCH LC_ALL=C HF_HUB_OFFLINE=1
export BATON_TEST_GPU=real BATON_TEST_BINARY=$BUNDLE/bin/baton
export PYTHON=${PYTHON:-python3} PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# If the driver cannot keep compiled PTX, every process pays for compiling it.
export CUDA_CACHE_DISABLE=0 CUDA_CACHE_PATH=$SCRATCH/compiled-ptx
# NCCL writes each line at once, so a file shows where a hang began. supervise.sh names it.
export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=${NCCL_DEBUG_SUBSYS:-INIT}

# run_step STEP [ARGUMENT...]
run_step() {
	local limit
	# Written beforehand too, so that even SIGKILL leaves a report.
	write_report
	set_limit "$1"
	supervise "$limit" "$@"
	printf '%-18s %-7s %3d s  %s\n' "$1" "${OUTCOME[$1]}" "${TOOK[$1]}" "${REASON[$1]}"
}

for step in "${CHOSEN[@]}"; do
	run_step "$step"
	[[ ${OUTCOME[$step]} == failed ]] && diagnose "$step"
done
write_report
echo "$(count passed) passed, $(count failed) failed, $(count skipped) skipped"
echo "The report is $OUT/report.md"
(($(count failed) == 0 && $(count passed) > 0))

#!/bin/sh
# Runs the CPU device's suite and the reference checkpoints on emulated arm64.
# Installs the cross compiler and the emulator by apt if they are missing.
set -eu
cd "$(dirname "$0")/.."

if ! command -v aarch64-linux-gnu-gcc >/dev/null || ! command -v qemu-aarch64 >/dev/null; then
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get update -qq || true # one broken source fails it, yet the packages may still be had
	$sudo apt-get install -y --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
fi

export GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc
# The Cortex-A53 has no extension beyond the first version of arm64.
emulator="qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu"
go test -vet=off -count=1 -exec "$emulator" ./internal/device/cpu
go test -vet=off -count=1 -exec "$emulator" -run '^Test(LogitsMatchTransformers|Int8AndInt4Logits)' ./internal/model
# The Neoverse N1 has the dot product.
go test -vet=off -count=1 -exec "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu" -run '^Test(Integer.*|Open)$/./dotprod' ./internal/device/cpu

# go-nvml wraps functions that its own header deprecates, and Go repeats the
# warnings on every build. Only the environment can give a dependency a C flag.
export CGO_CFLAGS := $(filter-out -Wno-deprecated-declarations,$(shell go env CGO_CFLAGS)) -Wno-deprecated-declarations

# The CUDA kernels. Their PTX is committed, so only these targets need NVRTC, and none needs a GPU.

NVRTC_ENV := $(TOOLS)/python-nvrtc
REGISTERS := .cache/kernel-registers.json

.PHONY: generate-kernels check-kernels

generate-kernels: $(NVRTC_ENV)/installed ## Regenerate the PTX of the CUDA kernels
	$(NVRTC_ENV)/bin/python scripts/generate_ptx.py $(KERNELS)

check-kernels: setup-tests $(NVRTC_ENV)/installed ## Fail if the PTX is stale, fails or spills, or leaves decode no room beside a transfer
	$(NVRTC_ENV)/bin/python scripts/generate_ptx.py --check $(REGISTERS) $(KERNELS)
ifeq ($(KERNELS),)
	BATON_TEST_REGISTERS="$(CURDIR)/$(REGISTERS)" go test -count=1 -v -run '^TestDecodeRunsBesideATransfer$$' ./internal/device/cuda
endif

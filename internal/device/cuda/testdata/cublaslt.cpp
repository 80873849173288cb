// A stand-in for cuBLASLt, on top of the stand-in libcuda. It knows the library's
// column-major rules and nothing of how Baton uses them. library_test.go builds it.
//
// STANDIN_CUBLASLT_FAULT makes it misbehave: "create", "plan", or "beta", which it then ignores.
#include <cstdlib>
#include <cstring>

#include "../../../testkit/standin/extension.h"
#include "../../../testkit/standin/ptx/formats.h"

extern "C" {
#include "../cublaslt/cublaslt_abi.h"
}

struct cublasLtContext {};

struct cublasLtMatmulPreference {
  uint64_t workspace_bytes = 0;
};

struct cublasLtMatmulDesc {
  int32_t transpose_a = CUBLAS_OP_N, multiprocessors = 0;
};

struct cublasLtMatrixLayout {
  cudaDataType_t type;
  uint64_t rows, columns, stride;

  float get(const void* data, uint64_t row, uint64_t column) const {
    const uint16_t bits = static_cast<const uint16_t*>(data)[column * stride + row];
    return type == CUDA_R_16F ? ptx::Float16::widen(bits) : ptx::BFloat16::widen(bits);
  }

  void set(void* data, uint64_t row, uint64_t column, float x) const {
    static_cast<uint16_t*>(data)[column * stride + row] = type == CUDA_R_16F ? ptx::Float16::narrow(x) : ptx::BFloat16::narrow(x);
  }
};

namespace {

bool faulty(const char* fault) {
  const char* wanted = std::getenv("STANDIN_CUBLASLT_FAULT");
  return wanted && std::strcmp(wanted, fault) == 0;
}

cublasStatus_t valid_if(bool condition) { return condition ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE; }

bool usable(const void* memory, size_t bytes) {
  const auto start = reinterpret_cast<CUdeviceptr>(memory);
  return start % 256 == 0 && standin::is_device_memory(start, bytes);
}

bool usable(const void* matrix, const cublasLtMatrixLayout& layout) {
  return usable(matrix, 2 * ((layout.columns - 1) * layout.stride + layout.rows));
}

template <class T>
cublasStatus_t destroy(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes == sizeof field) std::memcpy(&field, value, bytes);
  return valid_if(bytes == sizeof field);
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refuses"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (faulty("create") || standin::current_device() < 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType_t type, uint64_t rows, uint64_t columns,
                                          int64_t stride) {
  *layout = new cublasLtMatrixLayout{type, rows, columns, uint64_t(stride)};
  return valid_if(stride >= int64_t(rows) && (type == CUDA_R_16F || type == CUDA_R_16BF));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute, cudaDataType_t scale) {
  *operation = new cublasLtMatmulDesc;
  return valid_if(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET) return assign(operation->multiprocessors, value, bytes);
  return attribute == CUBLASLT_MATMUL_DESC_TRANSA ? assign(operation->transpose_a, value, bytes) : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new cublasLtMatmulPreference;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(preference->workspace_bytes, value, bytes);
  return valid_if(attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK && bytes == sizeof(uint32_t));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int, cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const bool transposed = operation->transpose_a == CUBLAS_OP_T;
  const uint64_t m = transposed ? a->columns : a->rows, k = transposed ? a->rows : a->columns;
  // Its one algorithm wants all of the workspace.
  results[0] = {{{preference->workspace_bytes}}, preference->workspace_bytes, CUBLAS_STATUS_SUCCESS, 1, {}};
  const char* wanted = std::getenv("STANDIN_CUBLASLT_SMS");
  *found = faulty("plan") || (wanted && std::atoi(wanted) != operation->multiprocessors) ? 0 : 1;
  return valid_if(b->rows == k && d->rows == m && d->columns == b->columns && c->rows == m && c->columns == d->columns);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (!usable(a, *a_layout) || !usable(b, *b_layout) || !usable(c, *c_layout) || !usable(d, *d_layout) ||
      workspace_bytes < algorithm->data[0] || !usable(workspace, workspace_bytes) || !standin::is_current_stream(stream)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scale = *static_cast<const float*>(alpha), c_scale = faulty("beta") ? 0 : *static_cast<const float*>(beta);
  const bool transposed = operation->transpose_a == CUBLAS_OP_T;
  const auto multiply = [=, A = *a_layout, B = *b_layout, C = *c_layout, D = *d_layout] {
    for (uint64_t j = 0; j < D.columns; j++) {
      for (uint64_t i = 0; i < D.rows; i++) {
        float sum = 0;
        for (uint64_t k = 0; k < B.rows; k++) sum += (transposed ? A.get(a, k, i) : A.get(a, i, k)) * B.get(b, k, j);
        D.set(d, i, j, scale * sum + (c_scale == 0 ? 0 : c_scale * C.get(c, i, j)));
      }
    }
  };
  return valid_if(standin::enqueue_blocking(stream, [=] { standin::with_device_memory(multiply); }) == CUDA_SUCCESS);
}

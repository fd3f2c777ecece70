// The arithmetic, compiled once for each instruction set and chosen when the program runs.
#pragma once

#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "matrix.h"
#include "training.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace engine {

enum class Activation { none, relu, silu, gelu };

// y = activation(x W + bias). Each row of `floats` or `bytes` is a panel: a few columns of W, in the order of reading.
struct Weights {
  Matrix floats;       // (inputs, columns)
  Rows<int8_t> bytes;  // (inputs / 4, columns, 4)
  std::vector<float> bias, scales, sums;
  Activation activation = Activation::none;
};

// x = (byte - zero) * step. Each row has its own, so no row depends on another.
struct Quantization {
  float step, zero;
};
struct Quantized {
  Rows<uint8_t> bytes;
  std::vector<Quantization> rows;
};

// The keys of all heads and then their values start at rows[i] + offset.
struct Context {
  const float* const* rows;
  Index count, offset;
};
struct Heads {
  Index count, d_k, d_v;
  float scale;
};

// Of some logits: the greatest, and the sum of exp(logit - greatest).
struct Summary {
  float greatest, sum;
};

struct Kernels {
  const char* name;
  Index panel_width;
  void (*multiply)(const Matrix& x, const Weights&, Index panel, const Matrix& y);
  void (*multiply_bytes)(const Quantized& x, const Weights&, Index panel, const Matrix& y);
  Quantization (*quantize)(const float* x, Index count, uint8_t* bytes);
  void (*add_and_normalize)(float* x, const float* y, const float* gain, const float* bias, Index count, float epsilon);
  void (*attend)(const float* query, Context, Heads, const Matrix& weights, float* output);
  Summary (*summarize)(const float* logits, Index count);
  void (*train_attention)(AttentionWork&);
  void (*train_residual)(ResidualWork&);
  void (*train_softmax)(SoftmaxWork&);
};

#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features) PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// Each instruction set gives the lanes of a vector, the vectors of a panel, the highest byte that an input may become,
// and add_products, which adds four products of an unsigned and a signed byte to each lane.
#define DESCRIBE_TARGET(name, lanes, vectors, highest_byte)                      \
  constexpr const char* kName = name;                                            \
  constexpr int kLanes = lanes, kVectors = vectors, kHighestByte = highest_byte; \
  using Ints = int32_t __attribute__((vector_size(4 * lanes)))

namespace portable {
DESCRIBE_TARGET("portable", 4, 2, 127);
inline Ints add_products(Ints sums, Ints x, Ints w) {
  using Shorts = int16_t __attribute__((vector_size(16)));
  const Shorts even = (Shorts(x) & 255) * (((Shorts(w) & 255) ^ 128) - 128);
  const Ints pairs = Ints(even + (Shorts(x) >> 8) * (Shorts(w) >> 8));
  return sums + (pairs >> 16) + (((pairs & 0xffff) ^ 0x8000) - 0x8000);
}
#include "vector_kernels.h"
}  // namespace portable

#if defined(__x86_64__)
// Without VNNI, two products are added in 16 bits, where inputs of 8 bits could overflow.
BEGIN_TARGET("avx2,fma")
namespace avx2 {
DESCRIBE_TARGET("avx2", 8, 2, 127);
inline Ints add_products(Ints sums, Ints x, Ints w) {
  return sums + Ints(_mm256_madd_epi16(_mm256_maddubs_epi16(__m256i(x), __m256i(w)), _mm256_set1_epi16(1)));
}
#include "vector_kernels.h"
}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")
namespace avx512 {
DESCRIBE_TARGET("avx512", 16, 4, 127);
inline Ints add_products(Ints sums, Ints x, Ints w) {
  return sums + Ints(_mm512_madd_epi16(_mm512_maddubs_epi16(__m512i(x), __m512i(w)), _mm512_set1_epi16(1)));
}
#include "vector_kernels.h"
}  // namespace avx512
END_TARGET

BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace vnni {
DESCRIBE_TARGET("avx512-vnni", 16, 4, 255);
inline Ints add_products(Ints sums, Ints x, Ints w) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(x), __m512i(w)));
}
#include "vector_kernels.h"
}  // namespace vnni
END_TARGET

#elif defined(__aarch64__)
#ifdef __clang__
BEGIN_TARGET("dotprod")
#else
BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace neon {
DESCRIBE_TARGET("neon", 4, 4, 127);  // the instruction takes both sides as signed
inline Ints add_products(Ints sums, Ints x, Ints w) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(w));  // Clang before 16 hides the intrinsic
  return sums;
}
#include "vector_kernels.h"
}  // namespace neon
END_TARGET
#endif

// Those that this processor can run, the fastest first.
inline std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
#if defined(__x86_64__)
  const bool has_avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) usable.push_back(&vnni::kKernels);
  if (has_avx512) usable.push_back(&avx512::kKernels);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable.push_back(&avx2::kKernels);
#elif defined(__aarch64__) && defined(__APPLE__)
  usable.push_back(&neon::kKernels);
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) usable.push_back(&neon::kKernels);
#endif
  usable.push_back(&portable::kKernels);
  return usable;
}

}  // namespace engine

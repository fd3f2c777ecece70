// What the kernels for training are given. They replace chains of small torch calls; see speed/fused.py.
#pragma once

#include <atomic>

#include "matrix.h"

namespace engine {

// The rows of a torch tensor. `stride` counts elements.
struct View {
  void* data;
  Index stride;
  bool is_bf16;
};

// Any number of threads may work on it together. No result depends on which of them takes an item.
struct Work {
  Index kernels, items;
  std::atomic<Index> next;
  std::atomic<bool> is_out_of_memory;
};

// An item is a sentence, whose rows start at its offsets. With `d_out`, this is the backward pass.
struct AttentionWork {
  Work work;
  View q, k, v, out, d_q, d_k, d_v, d_out;
  const int32_t *query_offsets, *key_offsets;
  Index heads, key_size, value_size;
  float scale;
  bool is_causal;
};

// out = LayerNorm(x + Dropout(y)). An item is a block of rows. With `d_out`, this is the backward pass.
struct ResidualWork {
  Work work;
  View x, y, out, d_x, d_y, d_out;
  const float *gain, *bias;
  float *normalized, *scales;  // which the forward pass leaves for the backward pass
  float* d_gain_and_bias;      // (blocks, 2, width), which must be zero
  const int16_t* draws;        // one for each element, or null; the lowest `dropped_values` values drop it
  Index rows, width, block, dropped_values;
  float epsilon;
};

// An item is a row of logits, which becomes the gradient of `logsumexp(logits) - label_share * logits[label]`.
struct SoftmaxWork {
  Work work;
  View logits;
  const int64_t* labels;
  float* losses;
  Index width;
  float label_share;
};

}  // namespace engine

// The kernels, in the vector types of GCC and Clang. kernels.h includes this once for each instruction set.
// The order of additions never depends on the other rows, so a result is the same to the bit in any batch.

using Floats = float __attribute__((vector_size(4 * kLanes)));
constexpr Index kPanelWidth = kLanes * kVectors;
constexpr int kTileRows = 6;           // so many rows of sums fit in the registers
constexpr float kRounder = 0x1.8p23f;  // adding this leaves the nearest integer in a float's low bits

template <class T = Floats>
inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
inline void store(float* to, Floats value) { std::memcpy(to, &value, sizeof value); }
inline Floats splat(float value) { return value - Floats{}; }
inline Floats greater(Floats bound, Floats x) { return bound > x ? bound : x; }  // a NaN in x comes through

// The lanes whose number lacks `Bit` come from a, the others from b. With `Swapped`, each comes from its partner lane.
template <int Bit, bool Swapped, size_t... Lane>
inline Floats interleave(Floats a, Floats b, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, ((Lane & Bit ? kLanes : 0) + (Lane ^ Swapped * Bit))...);
#else
  return __builtin_shuffle(a, b, Ints{((Lane & Bit ? kLanes : 0) + (Lane ^ Swapped * Bit))...});
#endif
}
constexpr std::make_index_sequence<kLanes> kEachLane;
template <size_t... Lane>
inline Floats lane_numbers(std::index_sequence<Lane...>) {
  return Floats{Lane...};
}

template <int Bit = kLanes / 2>
inline float sum_of(Floats x) {
  if constexpr (Bit > 0) return sum_of<Bit / 2>(x + interleave<Bit, true>(x, x, kEachLane));
  return x[0];
}

template <int Bit = kLanes / 2>
inline float greatest_of(Floats x) {
  if constexpr (Bit > 0) return greatest_of<Bit / 2>(greater(x, interleave<Bit, true>(x, x, kEachLane)));
  return x[0];
}

// Lane i gets the sum of vectors[i].
template <int Count = kLanes>
inline Floats sums_of(const Floats* vectors) {
  if constexpr (Count > 1) {
    const Floats a = sums_of<Count / 2>(vectors), b = sums_of<Count / 2>(vectors + Count / 2);
    return interleave<Count / 2, false>(a, b, kEachLane) + interleave<Count / 2, true>(a, b, kEachLane);
  }
  return *vectors;
}

// For x up to 80, as 2^whole * 2^rest. The floor keeps later products from becoming subnormal, which is slow.
inline Floats exp(Floats x) {
  const Floats power = greater(splat(-64), x * 1.44269504f), whole = power + kRounder, r = power - (whole - kRounder);
  const Floats rest =
      1 + r * (0.693146856f + r * (0.240222379f + r * (0.0555089306f + r * (0.00967170722f + r * 0.00132186773f))));
  using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
  return rest * Floats((Bits(whole) + 127) << 23);
}

inline void activate(float* y, Activation activation) {
  for (Index i = 0; i < kPanelWidth; i += kLanes) {
    Floats x = load(y + i);
    if (activation == Activation::relu) {
      x = greater(Floats{}, x);
    } else if (activation == Activation::silu) {
      x /= 1 + exp(-greater(splat(-80), x));
    } else {
      for (int lane = 0; lane < kLanes; ++lane) x[lane] *= 0.5f + 0.5f * std::erf(x[lane] * 0.707106781f);
    }
    store(y + i, x);
  }
}

// Each tile fetches a part of the next panel, which hides the wait for memory behind the arithmetic.
inline const char* part_of_next_panel(const void* panel, Index depth, Index row) {
  constexpr Index kParts = parts_in(4 * kPanelWidth, kCacheLine);
  const Index ahead = depth * 4 * kPanelWidth + row / kTileRows % kParts * depth * kCacheLine;
  return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(panel) + ahead);
}

template <int Height>
void tile(const Matrix& x, const Weights& weights, Index panel, Index row, const Matrix& y) {
  const Index depth = x.columns(), stride = x.stride(), column = panel * kPanelWidth;
  const float *input = x[row], *w = weights.floats[panel];
  const char* next = part_of_next_panel(w, depth, row);
  Floats sums[Height][kVectors] = {};
  for (Index k = 0; k < depth; ++k, w += kPanelWidth) {
    __builtin_prefetch(next + k * kCacheLine, 0, 2);
    PRAGMA(GCC unroll 8) for (int r = 0; r < Height; ++r) {
      PRAGMA(GCC unroll 8)
      for (int v = 0; v < kVectors; ++v) sums[r][v] += input[r * stride + k] * load(w + v * kLanes);
    }
  }
  const float* bias = &weights.bias[column];
  PRAGMA(GCC unroll 8) for (int r = 0; r < Height; ++r) {
    float* output = y[row + r] + column;
    PRAGMA(GCC unroll 8)
    for (int v = 0; v < kVectors; ++v) store(output + v * kLanes, sums[r][v] + load(bias + v * kLanes));
  }
}

template <int Height>
void tile(const Quantized& x, const Weights& weights, Index panel, Index row, const Matrix& y) {
  const Index depth = parts_in(x.bytes.columns(), 4), stride = x.bytes.stride(), column = panel * kPanelWidth;
  const uint8_t* input = x.bytes[row];
  const int8_t* w = weights.bytes[panel];
  const char* next = part_of_next_panel(w, depth, row);
  Ints sums[Height][kVectors] = {};
  for (Index k = 0; k < depth; ++k, w += 4 * kPanelWidth) {
    __builtin_prefetch(next + k * kCacheLine, 0, 2);
    PRAGMA(GCC unroll 8) for (int r = 0; r < Height; ++r) {
      const Ints four = load<int32_t>(input + r * stride + 4 * k) + Ints{};
      PRAGMA(GCC unroll 8) for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = add_products(sums[r][v], four, load<Ints>(w + 4 * v * kLanes));
      }
    }
  }
  const float *bias = &weights.bias[column], *scales = &weights.scales[column], *totals = &weights.sums[column];
  PRAGMA(GCC unroll 8) for (int r = 0; r < Height; ++r) {
    const auto [step, zero] = x.rows[row + r];
    float* output = y[row + r] + column;
    PRAGMA(GCC unroll 8) for (int v = 0; v < kVectors; ++v) {
      const Floats product = __builtin_convertvector(sums[r][v], Floats) - zero * load(totals + v * kLanes);
      store(output + v * kLanes, product * (step * load(scales + v * kLanes)) + load(bias + v * kLanes));
    }
  }
}

template <class Input>
void multiply(const Input& x, const Weights& weights, Index panel, const Matrix& y) {
  using Tile = void (*)(const Input&, const Weights&, Index, Index, const Matrix&);
  static constexpr Tile kTiles[kTileRows] = {tile<1>, tile<2>, tile<3>, tile<4>, tile<5>, tile<6>};
  for (Index row = 0; row < y.rows(); row += kTileRows) {
    const Index height = std::min<Index>(kTileRows, y.rows() - row);
    kTiles[height - 1](x, weights, panel, row, y);
    if (weights.activation == Activation::none) continue;
    for (Index r = row; r < row + height; ++r) activate(y[r] + panel * kPanelWidth, weights.activation);
  }
}

inline Quantization quantize(const float* x, Index count, uint8_t* bytes) {
  Floats highest{}, deepest{}, poison{};  // the last carries a NaN on, which bytes cannot
  for (Index i = 0; i < count; i += kLanes) {
    highest = greater(highest, load(x + i));
    deepest = greater(deepest, -load(x + i));
    poison += 0 * load(x + i);
  }
  const float depth = greatest_of(deepest), scale = (kHighestByte - 1) / (greatest_of(highest) + depth + 1e-20f);
  const float zero = depth * scale + 0.5f + kRounder;  // rounded up, into the step that `scale` leaves spare
  using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  for (Index i = 0; i < count; i += kLanes) {
    const Shorts shorts = __builtin_convertvector(Ints(load(x + i) * scale + zero), Shorts);
    const Bytes narrow = __builtin_convertvector(shorts, Bytes);  // in one step, GCC would take each lane apart
    std::memcpy(bytes + i, &narrow, kLanes);
  }
  return {1 / scale + sum_of(poison), zero - kRounder};
}

// Section 3.1: x = LayerNorm(x + y). Beyond `count`, all four hold zeros.
inline void add_and_normalize(float* x, const float* y, const float* gain, const float* bias, Index count,
                              float epsilon) {
  Floats sum{}, squares{};
  for (Index i = 0; i < count; i += kLanes) {
    store(x + i, load(x + i) + load(y + i));
    sum += load(x + i);
  }
  const float mean = sum_of(sum) / count;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) squares += (load(x + i) - mean) * (load(x + i) - mean);
  float deviation = sum_of(squares);
  for (; i < count; ++i) deviation += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / std::sqrt(deviation / count + epsilon);
  for (i = 0; i < count; i += kLanes) store(x + i, (load(x + i) - mean) * scale * load(gain + i) + load(bias + i));
}

// Both of these read whole vectors, so what follows `count` must be far below the rest.
inline float greatest_in(const float* x, Index count) {
  Floats greatest = load(x);
  for (Index i = kLanes; i < count; i += kLanes) greatest = greater(greatest, load(x + i));
  return greatest_of(greatest);
}

inline Summary summarize(const float* logits, Index count) {
  const float greatest = greatest_in(logits, count);
  Floats sum{};
  for (Index i = 0; i < count; i += kLanes) sum += exp(load(logits + i) - greatest);
  return {greatest, sum_of(sum)};
}

// Equation 1 for one query. `weights`, (heads, keys), is left holding the softmax.
inline void attend(const float* query, Context context, Heads heads, const Matrix& weights, float* output) {
  const auto [rows, count, offset] = context;
  for (Index first = 0; first < count; first += kLanes) {
    const float* keys[kLanes];
    for (int i = 0; i < kLanes; ++i) keys[i] = rows[std::min(first + i, count - 1)] + offset;
    const Floats mask = lane_numbers(kEachLane) < float(count - first) ? Floats{} : splat(-INFINITY);
    for (Index head = 0; head < heads.count; ++head) {
      Floats products[kLanes] = {};
      Index d = head * heads.d_k;
      for (; d + kLanes <= (head + 1) * heads.d_k; d += kLanes) {
        PRAGMA(GCC unroll 16) for (int i = 0; i < kLanes; ++i) products[i] += load(query + d) * load(keys[i] + d);
      }
      store(weights[head] + first, sums_of(products) * heads.scale + mask);
      for (; d < (head + 1) * heads.d_k; ++d) {
        for (int i = 0; i < kLanes; ++i) weights[head][first + i] += query[d] * keys[i][d] * heads.scale;
      }
    }
  }
  for (Index head = 0; head < heads.count; ++head) {
    float* w = weights[head];
    const float greatest = greatest_in(w, count);
    Floats sum{};
    for (Index i = 0; i < count; i += kLanes) {
      store(w + i, exp(load(w + i) - greatest));
      sum += load(w + i);
    }
    const float share = 1 / sum_of(sum);
    for (Index i = 0; i < count; i += kLanes) store(w + i, load(w + i) * share);
  }
  const Index values = offset + heads.count * heads.d_k, width = heads.count * heads.d_v;
  Index done = 0;
  if (heads.d_v % kLanes == 0) {
    constexpr int kSums = 8;  // one sum would wait for its last addition
    for (; done + kSums * kLanes <= width; done += kSums * kLanes) {
      Floats sums[kSums] = {};
      const float* w[kSums];
      for (int v = 0; v < kSums; ++v) w[v] = weights[int(done + v * kLanes) / int(heads.d_v)];
      for (Index i = 0; i < count; ++i) {
        const float* value = rows[i] + values + done;
        PRAGMA(GCC unroll 8) for (int v = 0; v < kSums; ++v) sums[v] += w[v][i] * load(value + v * kLanes);
      }
      for (int v = 0; v < kSums; ++v) store(output + done + v * kLanes, sums[v]);
    }
  }
  while (done < width) {
    const Index head = done / heads.d_v, end = (head + 1) * heads.d_v;
    std::fill(output + done, output + end, 0.f);
    for (Index i = 0; i < count; ++i) {
      for (Index d = done; d < end; ++d) output[d] += weights[head][i] * rows[i][values + d];
    }
    done = end;
  }
  std::fill(output + heads.count * heads.d_v, output + round_up(heads.count * heads.d_v, kLanes), 0.f);
}

#include "training_kernels.h"

constexpr Kernels kKernels{kName,  kPanelWidth, multiply,        multiply,       quantize,     add_and_normalize,
                           attend, summarize,   train_attention, train_residual, train_softmax};

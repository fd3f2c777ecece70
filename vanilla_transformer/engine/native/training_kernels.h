// The kernels that training.h describes. vector_kernels.h includes this, once for each instruction set.

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
constexpr Index kTileWidth = 2 * kLanes;

using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));

inline Floats read_vector(const void* from, bool is_bf16) {
  return is_bf16 ? Floats(__builtin_convertvector(load<Halves>(from), Words) << 16) : load(from);
}

inline void write_vector(void* to, bool is_bf16, Floats x) {
  if (!is_bf16) return store(static_cast<float*>(to), x);
  const Words rounded = Words(x) + 0x7fff + (Words(x) >> 16 & 1);  // to the nearest, and a tie to the even one
  const Halves halves = __builtin_convertvector(rounded >> 16, Halves);
  std::memcpy(to, &halves, sizeof halves);
}

// Pads with zeros, up to a whole tile.
inline void read_row(const View view, Index row, Index column, Index count, float* to) {
  const Index size = view.is_bf16 ? 2 : 4;
  const char* from = static_cast<const char*>(view.data) + (row * view.stride + column) * size;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) store(to + i, read_vector(from + i * size, view.is_bf16));
  for (; i < round_up(count, kTileWidth); i += kLanes) {
    float rest[kLanes] = {};
    if (i < count) std::memcpy(rest, from + i * size, (count - i) * size);
    store(to + i, read_vector(rest, view.is_bf16));
  }
}

inline void write_row(const View view, Index row, Index column, Index count, const float* from) {
  const Index size = view.is_bf16 ? 2 : 4;
  char* to = static_cast<char*>(view.data) + (row * view.stride + column) * size;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) write_vector(to + i * size, view.is_bf16, load(from + i));
  if (i == count) return;
  float rest[kLanes];
  write_vector(rest, view.is_bf16, load(from + i));
  std::memcpy(to + i * size, rest, (count - i) * size);
}

// One head of one sentence.
struct Block {
  Index row, rows, column, columns;

  void read(const View& view, Matrix& to) const {
    to.reshape(rows, columns);
    for (Index i = 0; i < rows; ++i) read_row(view, row + i, column, columns, to[i]);
  }
  void write(const View& view, const Matrix& from) const {
    for (Index i = 0; i < rows; ++i) write_row(view, row + i, column, columns, from[i]);
  }
};

template <int Bit = kLanes / 2>
inline void transpose_square(Floats* rows) {
  PRAGMA(GCC unroll 16) for (int i = 0; i < kLanes; ++i) {
    if (i & Bit) continue;
    const Floats crossed = interleave<Bit, true>(rows[i], rows[i | Bit], kEachLane);
    rows[i] = interleave<Bit, false>(rows[i], crossed, kEachLane);
    rows[i | Bit] = interleave<Bit, false>(crossed, rows[i | Bit], kEachLane);
  }
  if constexpr (Bit > 1) transpose_square<Bit / 2>(rows);
}

inline const Matrix& transposed(const Matrix& x, Matrix& to) {
  to.reshape(round_up(x.columns(), kLanes), x.rows());
  for (Index row = 0; row < round_up(x.rows(), kTileWidth); row += kLanes) {
    for (Index column = 0; column < x.columns(); column += kLanes) {
      Floats square[kLanes];
      PRAGMA(GCC unroll 16)
      for (int i = 0; i < kLanes; ++i) square[i] = row + i < x.rows() ? load(x[row + i] + column) : Floats{};
      transpose_square(square);
      PRAGMA(GCC unroll 16) for (int i = 0; i < kLanes; ++i) store(to[column + i] + row, square[i]);
    }
  }
  to.reshape(x.columns(), x.rows());
  return to;
}

// c = a b, or with `Transposed`, the transpose of a times b.
template <bool Transposed = false>
const Matrix& small_product(const Matrix& a, const Matrix& b, Matrix& c) {
  constexpr int kHeight = 4;
  const Index rows = Transposed ? a.columns() : a.rows(), depth = b.rows();
  const Index across = Transposed ? 1 : a.stride(), along = Transposed ? a.stride() : 1;
  c.reshape(round_up(rows, kHeight), b.columns());
  for (Index row = 0; row < rows; row += kHeight) {
    for (Index column = 0; column < b.columns(); column += kTileWidth) {
      Floats sums[kHeight][2] = {};
      for (Index k = 0; k < depth; ++k) {
        const Floats low = load(b[k] + column), high = load(b[k] + column + kLanes);
        PRAGMA(GCC unroll 4) for (int r = 0; r < kHeight; ++r) {
          const float factor = a[0][std::min(row + r, rows - 1) * across + k * along];
          sums[r][0] += factor * low;
          sums[r][1] += factor * high;
        }
      }
      PRAGMA(GCC unroll 4) for (int r = 0; r < kHeight; ++r) {
        store(c[row + r] + column, sums[r][0]);
        store(c[row + r] + column + kLanes, sums[r][1]);
      }
    }
  }
  c.reshape(rows, b.columns());
  return c;
}

// Of the first `count` numbers, times `scale`. The others up to `width` become zero.
inline Summary softmax(float* x, Index count, Index width, float scale) {
  const Floats lanes = lane_numbers(kEachLane);
  Floats most = splat(-INFINITY), sum{};
  for (Index i = 0; i < count; i += kLanes) most = lanes < float(count - i) ? greater(most, load(x + i) * scale) : most;
  const float greatest = greatest_of(most);
  for (Index i = 0; i < width; i += kLanes) {
    store(x + i, lanes < float(count - i) ? exp(load(x + i) * scale - greatest) : Floats{});
    sum += load(x + i);
  }
  const float total = sum_of(sum), share = 1 / total;
  for (Index i = 0; i < count; i += kLanes) store(x + i, load(x + i) * share);
  return {greatest, total};
}

// Equation 1. The backward pass works the weights out again, which is quicker than storing them.
inline void train_attention(AttentionWork& job) {
  Matrix q, k, v, d_out, weights, d_scores, spare, result;
  for (Index item; (item = job.work.next++) < job.work.items;) {
    const Index query = job.query_offsets[item], queries = job.query_offsets[item + 1] - query;
    const Index key = job.key_offsets[item], keys = job.key_offsets[item + 1] - key;
    for (Index head = 0; head < job.heads; ++head) {
      const Block of_q{query, queries, head * job.key_size, job.key_size}, of_k{key, keys, of_q.column, of_q.columns};
      const Block of_v{key, keys, head * job.value_size, job.value_size};
      const Block of_out{query, queries, of_v.column, of_v.columns};
      of_q.read(job.q, q), of_k.read(job.k, k), of_v.read(job.v, v);
      small_product(q, transposed(k, spare), weights);
      for (Index i = 0; i < queries; ++i) softmax(weights[i], job.is_causal ? i + 1 : keys, keys, job.scale);
      if (!job.d_out.data) {
        of_out.write(job.out, small_product(weights, v, result));
        continue;
      }
      of_out.read(job.d_out, d_out);
      small_product(d_out, transposed(v, spare), d_scores);
      for (Index i = 0; i < queries; ++i) {
        float *w = weights[i], *d = d_scores[i];
        Floats sum{};
        for (Index j = 0; j < keys; j += kLanes) sum += load(w + j) * load(d + j);
        const float mean = sum_of(sum);
        for (Index j = 0; j < keys; j += kLanes) store(d + j, load(w + j) * (load(d + j) - mean) * job.scale);
      }
      of_v.write(job.d_v, small_product<true>(weights, d_out, result));
      of_q.write(job.d_q, small_product(d_scores, k, result));
      of_k.write(job.d_k, small_product<true>(d_scores, q, result));
    }
  }
}

// What dropout multiplies the elements from `place` on with.
inline Floats dropout_factors(const ResidualWork& job, Index place) {
  if (!job.draws) return splat(1);
  const Words draws = __builtin_convertvector(load<Halves>(job.draws + place) ^ 0x8000, Words);
  return draws >= uint32_t(job.dropped_values) ? splat(0x1p16f / (0x1p16f - job.dropped_values)) : Floats{};
}

inline void residual_forward(const ResidualWork& job, Index row, float* x, float* y) {
  const Index width = job.width;
  float* normalized = job.normalized + row * width;
  read_row(job.x, row, 0, width, x), read_row(job.y, row, 0, width, y);
  Floats sum{}, squares{};
  for (Index i = 0; i < width; i += kLanes) {
    store(x + i, load(x + i) + load(y + i) * dropout_factors(job, row * width + i));
    sum += load(x + i);
  }
  const float mean = sum_of(sum) / width;
  for (Index i = 0; i < width; i += kLanes) squares += (load(x + i) - mean) * (load(x + i) - mean);
  const float scale = job.scales[row] = 1 / std::sqrt(sum_of(squares) / width + job.epsilon);
  for (Index i = 0; i < width; i += kLanes) {
    store(normalized + i, (load(x + i) - mean) * scale);
    store(x + i, load(normalized + i) * load(job.gain + i) + load(job.bias + i));
  }
  write_row(job.out, row, 0, width, x);
}

inline void residual_backward(const ResidualWork& job, Index row, float* d_x, float* d_y) {
  const Index width = job.width;
  const float* normalized = job.normalized + row * width;
  float *d_gain = job.d_gain_and_bias + row / job.block * 2 * width, *d_bias = d_gain + width;
  read_row(job.d_out, row, 0, width, d_x);
  Floats sum{}, weighted{};
  for (Index i = 0; i < width; i += kLanes) {
    store(d_gain + i, load(d_gain + i) + load(d_x + i) * load(normalized + i));
    store(d_bias + i, load(d_bias + i) + load(d_x + i));
    store(d_x + i, load(d_x + i) * load(job.gain + i));
    sum += load(d_x + i);
    weighted += load(d_x + i) * load(normalized + i);
  }
  const float mean = sum_of(sum) / width, slope = sum_of(weighted) / width;
  for (Index i = 0; i < width; i += kLanes) {
    store(d_x + i, (load(d_x + i) - mean - slope * load(normalized + i)) * job.scales[row]);
    store(d_y + i, load(d_x + i) * dropout_factors(job, row * width + i));
  }
  write_row(job.d_x, row, 0, width, d_x), write_row(job.d_y, row, 0, width, d_y);
}

// The width must be a multiple of the lanes.
inline void train_residual(ResidualWork& job) {
  const Matrix spare(2, job.width);
  const auto pass = job.d_out.data ? residual_backward : residual_forward;
  for (Index item; (item = job.work.next++) < job.work.items;) {
    const Index end = std::min(job.rows, (item + 1) * job.block);
    for (Index row = item * job.block; row < end; ++row) pass(job, row, spare[0], spare[1]);
  }
}

inline void train_softmax(SoftmaxWork& job) {
  const Matrix spare(1, job.width);
  float* x = spare[0];
  for (Index row; (row = job.work.next++) < job.work.items;) {
    read_row(job.logits, row, 0, job.width, x);
    const Index label = std::clamp<Index>(job.labels[row], 0, job.width - 1);
    const float of_label = x[label];
    const auto [greatest, sum] = softmax(x, job.width, job.width, 1);
    job.losses[row] = greatest + std::log(sum) - job.label_share * of_label;
    x[label] -= job.label_share;
    write_row(job.logits, row, 0, job.width, x);
  }
}

// The steps of a filter's two limits. Each is the twin of the function that it names, with the same
// bits. One thread takes one element of a state, which is rows by channels.
using Index = long long;

struct Element {
  Index at, row, channel;
  __device__ explicit Element(Index channels)
      : at(static_cast<Index>(blockIdx.x) * THREADS + threadIdx.x),
        row(at / channels),
        channel(at - row * channels) {}
};

// `_step` in truth/allowance.py. Without a loss or an error of X, that address is null.
extern "C" __global__ void __launch_bounds__(THREADS)
allowance(Index rows, Index channels, Index x_rows, Index height, Index width, const int* indptr,
          const int* indices, const double* envelope, const double* loss, const int* counts,
          const double* costs, const double* x, const double* x_error, double floor,
          const double* c, double charge, double shrink, double overflow_factor,
          const double* state, double* out, Index first, Index dropped, double* overflows) {
  const Element own(channels);
  if (own.row >= rows) return;
  const Index plane = rows * channels;
  const int begin = indptr[own.row], end = first ? begin : indptr[own.row + 1];
  double magnitude = 0, carried = 0, tail = 0, fresh = 0;
#pragma unroll 4
  for (int entry = begin; entry < end; ++entry) {
    const double weight = envelope[entry], *source = state + indices[entry] * channels + own.channel;
    const double size = source[0], off = source[plane];
    magnitude = fma(weight, size, magnitude);
    carried = fma(weight, off, carried);
    if (loss) carried = fma(loss[entry], size + off, carried);
    tail = fma(weight, source[2 * plane], tail);
  }
  for (Index j = 0; j < (own.row < x_rows ? width : 0); ++j) {
    const Index of_c = height == 1 ? j : j * height + own.channel;
    const Index of_x = height * width == 1 ? own.at : own.row * width + j;
    const double size = c[of_c], lost = c[height * width + of_c];
    fresh = fma(x[of_x], size, fresh);
    carried = fma(x[of_x], lost, carried);
    if (x_error) carried = fma(x_error[of_x], size, fma(x_error[of_x], lost, carried));
  }
  const Index terms = end - begin + width;
  const double g = costs[2 * counts[own.row]], underflow = charge * costs[2 * counts[own.row] + 1];
  const double growth = (1 + (6 * terms + 16) * 0x1p-53) * shrink, least = (terms + 1) * floor;
  magnitude += fresh;
  const double error = fma(g, fma(g, underflow, magnitude + carried + underflow), carried);
  if (!isfinite((magnitude + error) * overflow_factor)) *overflows = 1;
  out[own.at] = fma(magnitude, growth, least);
  out[plane + own.at] = fma(error, growth, least);
  out[2 * plane + own.at] = fma(dropped ? tail + fresh : tail, growth, least);
}

// `_step` in truth/deviations.py.
extern "C" __global__ void __launch_bounds__(THREADS)
deviations(Index rows, Index channels, const int* indptr, const int* indices, const double* data,
           const double* y, const double* variance, double* total, double* squares, double factor,
           double delta, double shift, double share, double stored, double summed, double lost) {
  const Element own(channels);
  if (own.row >= rows) return;
  const int begin = indptr[own.row], end = indptr[own.row + 1];
  double sum = total[own.at], terms = squares[own.at], carried = 0, spread = 0;
#pragma unroll 4
  for (int entry = begin; entry < end; ++entry) {
    const Index source = indices[entry] * channels + own.channel;
    const double product = factor * data[entry] * y[source];
    const double weight = share * (data[entry] * data[entry]);
    spread += weight;
    sum += product;
    terms += product * product;
    carried += weight * variance[source];
  }
  const double whole = sum * sum, count = end - begin + 1, moved = factor * shift * y[own.at];
  terms += 2 * (moved * moved);
  double fresh = stored * (3 * terms + whole) + summed * count * (whole / 3 + terms / 6);
  fresh += terms ? count * lost : 0.0;
  const double kept = fmax(delta - spread, 0.0) * variance[own.at];
  total[own.at] = sum;
  squares[own.at] = fresh + kept + carried * (delta ? 1.0 : factor * factor);
}

// `_rounded` in emulation.py.
struct Rounding {
  double shift, tiny, flushed;

  __device__ double operator()(double x) const {
    if (shift) {
      const double power = __longlong_as_double(__double_as_longlong(x) & 0x7FF0000000000000);
      const double offset = shift * fmax(power, tiny);
      x = (x + offset) - offset;
    }
    return fabs(x) < flushed ? 0.0 : x;
  }
};

// `_add_products` in emulation.py.
extern "C" __global__ void __launch_bounds__(THREADS)
add_products(Index rows, Index channels, const int* indptr, const int* indices, const double* data,
             const double* y, const double* addend, double* out, double first, Index backward,
             double sum_shift, double sum_tiny, double sum_flushed, double shift, double tiny,
             double flushed) {
  const Element own(channels);
  if (own.row >= rows) return;
  const Rounding summed{sum_shift, sum_tiny, sum_flushed}, stored{shift, tiny, flushed};
  const int begin = indptr[own.row], length = indptr[own.row + 1] - begin;
  const int skipped = first * length;
  double total = addend[own.at];
#pragma unroll 4
  for (int count = skipped; count < skipped + length; ++count) {
    const int place = count < length ? count : count - length;
    const int entry = begin + (backward ? length - 1 - place : place);
    total = summed(total + stored(summed(data[entry] * y[indices[entry] * channels + own.channel])));
  }
  out[own.at] = stored(total);
}

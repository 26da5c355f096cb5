// Running sums along the rows of a contiguous binary64 matrix. A warp takes a row, 32 columns at a
// time. Parameter: PRECISION, the significand bits of a serial loop's sums, 24 or 53.
constexpr unsigned ALL = ~0u;
constexpr int AHEAD = 4;  // Loads in flight, for each thread.

__device__ long long own_row() {
  return (static_cast<long long>(blockIdx.x) * THREADS + threadIdx.x) / 32;
}

template <class Join>
__device__ double across_lanes(double x, Join join) {
  for (int by = 1; by < 32; by *= 2) {
    const double before = __shfl_up_sync(ALL, x, by);
    if (threadIdx.x % 32 >= by) x = join(before, x);
  }
  return x;
}

extern "C" __global__ void __launch_bounds__(THREADS)
running_sums(const double* x, long long rows, long long width, double* out) {
  const long long row = own_row(), end = (row + 1) * width;
  if (row >= rows) return;
  double carry = 0.0;
  for (long long start = row * width; start < end; start += 32 * AHEAD) {
    const long long first = start + threadIdx.x % 32;
    double terms[AHEAD];
    for (int k = 0; k < AHEAD; ++k) terms[k] = first + 32 * k < end ? x[first + 32 * k] : 0.0;
    for (int k = 0; k < AHEAD; ++k) {
      const double sum = carry + across_lanes(terms[k], [](double a, double b) { return a + b; });
      if (first + 32 * k < end) out[first + 32 * k] = sum;
      carry = __shfl_sync(ALL, sum, 31);
    }
  }
}

#if PRECISION == 24
using Sum = float;
#else
using Sum = double;
#endif

// The largest finite distance so far between a serial loop's sums and `total`. Every lane runs that
// loop, and keeps the sum of its own column.
extern "C" __global__ void __launch_bounds__(THREADS)
serial_drift(const double* x, const double* total, long long rows, long long width, double* out) {
  const long long row = own_row(), end = (row + 1) * width;
  if (row >= rows) return;
  Sum sum = 0;
  double carry = 0.0;
  for (long long start = row * width; start < end; start += 32) {
    const long long at = start + threadIdx.x % 32;
    const Sum term = at < end ? x[at] : 0.0;
    Sum own = 0;
    for (int lane = 0; lane < 32; ++lane) {
      sum += __shfl_sync(ALL, term, lane);
      if (lane == threadIdx.x % 32) own = sum;
    }
    const double apart = at < end ? fabs(own - total[at]) : 0.0;
    const double most = across_lanes(fmax(carry, isfinite(apart) ? apart : 0.0),
                                     [](double a, double b) { return fmax(a, b); });
    if (at < end) out[at] = most;
    carry = __shfl_sync(ALL, most, 31);
  }
}

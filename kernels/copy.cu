// An elementwise pass over 16-byte words: the least that any kernel on the same bytes must do.
//
// Parameter: WORDS, for each thread. They are all loaded before any is stored.
#include "overlap.cuh"

struct Words {
  const uint4* x;
  uint4* y;
  long long count;
};

extern "C" __global__ void __launch_bounds__(THREADS) copy(const Words words) {
  const long long first = static_cast<long long>(blockIdx.x) * THREADS * WORDS + threadIdx.x;
  await_earlier_work();
  admit_next_kernel();
  uint4 held[WORDS];
#pragma unroll
  for (int n = 0; n < WORDS; ++n) {
    if (first + n * THREADS < words.count) held[n] = words.x[first + n * THREADS];
  }
#pragma unroll
  for (int n = 0; n < WORDS; ++n) {
    if (first + n * THREADS < words.count) words.y[first + n * THREADS] = held[n];
  }
}

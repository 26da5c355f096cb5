// How a Horner step is shared out: a thread owns LANES adjacent channels of one row.
//
// Compile-time parameters: CHANNELS; LANES, which divides it; THREADS in a block; and SCALAR,
// which is 1 if each coefficient is one number and 0 if it is a transposed matrix.
#pragma once

constexpr int GROUPS = CHANNELS / LANES;

#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane)

// Moved by 16-byte accesses when LANES is even. Every array starts on such a boundary.
struct alignas(LANES % 2 ? 8 : 16) Lanes {
  double at[LANES];
};

__device__ __forceinline__ Lanes load(const double* __restrict__ array, long long index) {
  return *reinterpret_cast<const Lanes*>(array + index);
}

__device__ __forceinline__ void store(double* __restrict__ array, long long index, Lanes lanes) {
  *reinterpret_cast<Lanes*>(array + index) = lanes;
}

__device__ __forceinline__ Lanes splat(double value) {
  Lanes lanes;
  EACH_LANE lanes.at[lane] = value;
  return lanes;
}

struct Place {
  long long row;  // May lie past the last row.
  int channel;    // The first of the thread's channels.

  __device__ long long in_row(long long other) const { return other * CHANNELS + channel; }
};

// Successive steps sweep the rows in opposite directions, so that each starts on the data
// that the one before left in the L2 cache.
__device__ __forceinline__ Place locate(bool backwards) {
  const long long block = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const long long thread = block * THREADS + threadIdx.x;
  return {thread / GROUPS, static_cast<int>(thread % GROUPS) * LANES};
}

// An element of X C^T is a sum of DENSE_TERMS products. These give the factors of product j.
constexpr int DENSE_TERMS = SCALAR ? 1 : CHANNELS;

__device__ __forceinline__ Lanes input_factor(const double* __restrict__ x, Place place, int j) {
  return SCALAR ? load(x, place.in_row(place.row)) : splat(x[place.row * CHANNELS + j]);
}

__device__ __forceinline__ Lanes coefficient_factor(const double* __restrict__ c, Place place,
                                                    int j) {
  return SCALAR ? splat(c[0]) : load(c, place.in_row(j));
}

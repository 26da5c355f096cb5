// What the loops of verify/backends/fusion/cuda.py share. The elements are cut into rows, and each
// row into parts. A block takes one part, and writes its reductions. Parameter: THREADS, the most
// that a block may have.
#pragma once

// With no address it is one number, whose bits as a double are the first stride.
struct Input {
  const char* address;
  long long strides[4];  // In bytes, the innermost first.
};

template <int INPUTS, int CONSTANTS, int MADE>
struct Arguments {
  long long size, width, parts, piece, lengths[3];
  Input inputs[INPUTS];
  double constants[CONSTANTS];
  void* made[MADE];  // The reductions, with a column for each block, and then each array.
};

template <class A>
__device__ long long start_of(const A& a) {
  const unsigned parts = a.parts;
  return blockIdx.x / parts * a.width + blockIdx.x % parts * a.piece;
}

template <class A>
__device__ long long end_of(const A& a) {
  return min(start_of(a) + a.piece, (blockIdx.x / static_cast<unsigned>(a.parts) + 1) * a.width);
}

template <class A>
__device__ double* cell(const A& a, long long reduction) {
  return static_cast<double*>(a.made[0]) + reduction * gridDim.x + blockIdx.x;
}

struct Index {
  long long along[4];
};

template <class Integer>
__device__ Index divided(Integer place, const long long (&lengths)[3]) {
  Index found;
  for (int axis = 0; axis < 3; ++axis) {
    const Integer length = lengths[axis], rest = place / length;
    found.along[axis] = place - rest * length;
    place = rest;
  }
  found.along[3] = place;
  return found;
}

__device__ inline Index index_of(long long place, long long size, const long long (&lengths)[3]) {
  if (size == lengths[0]) return {place, 0, 0, 0};
  return size >> 32 ? divided<unsigned long long>(place, lengths)
                    : divided<unsigned>(place, lengths);
}

template <class T>
__device__ T load(const Input& x, const Index& index) {
  if (!x.address) return static_cast<T>(__longlong_as_double(x.strides[0]));
  const char* at = x.address;
  for (int axis = 0; axis < 4; ++axis) at += index.along[axis] * x.strides[axis];
  return *reinterpret_cast<const T*>(at);
}

__device__ inline unsigned long long reinterpreted(double x) { return __double_as_longlong(x); }
__device__ inline double reinterpreted(unsigned long long x) { return __longlong_as_double(x); }

// As in NumPy, a NaN is the largest, and the first of equals counts.
__device__ inline bool is_below(double a, double b) { return !(b <= a) && a == a; }
__device__ inline double larger(double a, double b) { return b > a || b != b ? b : a; }

struct Largest {
  double value;
  long long place;

  __device__ void meet(double other, long long later) {
    if (is_below(value, other)) *this = {other, later};
  }

  __device__ void join(Largest other) {
    const bool is_earlier = !is_below(other.value, value) && other.place < place;
    if (is_below(value, other.value) || is_earlier) *this = other;
  }
};

__device__ inline Largest nothing_yet(long long start) {
  return {__longlong_as_double(0xFFF0000000000000), start};
}

// The rest is called by every thread of a block. Only the first thread's result is the block's.
__device__ __noinline__ void write_sum(double* result, double total) {
  __shared__ double warps[THREADS / 32];
  for (int by = 16; by; by /= 2) total += __shfl_down_sync(~0u, total, by);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < blockDim.x / 32; ++warp) total += warps[warp];
    *result = total;
  }
  __syncthreads();
}

__device__ __noinline__ Largest write_largest(double* result, Largest top) {
  __shared__ Largest warps[THREADS / 32];
  for (int by = 16; by; by /= 2) {
    top.join({__shfl_down_sync(~0u, top.value, by), __shfl_down_sync(~0u, top.place, by)});
  }
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = top;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < blockDim.x / 32; ++warp) top.join(warps[warp]);
    *result = top.value;
  }
  __syncthreads();
  return top;
}

__device__ inline void write_place(double* result, Largest top) {
  if (threadIdx.x == 0) *result = top.place;
}

// A block joins one reduction of one row. `top` is the maximum that decides it, or -1 for a sum.
__device__ inline void join_parts(const double* pieces, long long parts, int top, double* rows) {
  const long long cell = static_cast<long long>(blockIdx.y) * gridDim.x + blockIdx.x;
  const double* own = pieces + cell * parts;
  if (top < 0) {
    double total = 0;
    for (long long part = threadIdx.x; part < parts; part += blockDim.x) total += own[part];
    write_sum(rows + cell, total);
    return;
  }
  const double* maxima = pieces + (static_cast<long long>(top) * gridDim.x + blockIdx.x) * parts;
  Largest found = nothing_yet(0);
  for (long long part = threadIdx.x; part < parts; part += blockDim.x) found.meet(maxima[part], part);
  double largest;
  found = write_largest(&largest, found);
  if (threadIdx.x == 0) rows[cell] = own[found.place];
}

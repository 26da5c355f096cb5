// What the step functions (the .cu files) and the schedules (steps.cuh, tiles.cuh) have in common.
//
// A .cu file defines one Horner step on LANES adjacent channels of one row, and then includes
// a schedule, which decides who runs it and where the state lies. It defines:
//
//   PLANES         of a state; ROUGH_PLANES, those that a rough step reads and writes;
//                  RESULT_PLANES, those that the step of C_0 writes
//   WORDS          of a coefficient
//   PHASED         whether the steps of C_k for k >= `fine` are rough: less precise than the rest
//   Weight         an entry as a step uses it, from weight(entries, index)
//   Total          a sum in progress, which starts as {}
//   add_entry, add_part, add_term, finish
//
// With RECURRENT, a step is Clenshaw's. Its record's second number times the row's own state of two
// steps before is one more term, unless that number is 0; and the first number scales the sum.
//
// Compile-time parameters: CHANNELS, of a state; LANES, which divides it; INPUTS, those of X;
// THREADS in a block; SCALAR, which is 1 if each coefficient is one number and 0 if it is a
// transposed matrix; BLOCKS, that a multiprocessor must have registers for; TILED; and those of the
// schedules.
#pragma once

#define DEVICE __device__ __forceinline__
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)
#define EACH_LANE EACH(lane, LANES)

constexpr int GROUPS = CHANNELS / LANES;

// Moved by 16-byte accesses when LANES is even. Every array starts on such a boundary.
struct alignas(LANES % 2 ? 8 : 16) Lanes {
  double at[LANES];
};

template <int Count>
struct Planes {
  Lanes plane[Count];
};

DEVICE Lanes load(const double* __restrict__ array, long long index) {
  return *reinterpret_cast<const Lanes*>(array + index);
}

// Loads through the read-only cache, unless the data lies in shared memory.
DEVICE Lanes load_constant(const double* array, long long index) {
#if !STAGED
  Lanes lanes;
  if (LANES % 2) EACH_LANE lanes.at[lane] = __ldg(array + index + lane);
  else EACH(n, LANES / 2) {
    const double2 pair = __ldg(reinterpret_cast<const double2*>(array + index) + n);
    lanes.at[2 * n] = pair.x, lanes.at[2 * n + 1] = pair.y;
  }
  return lanes;
#else
  return load(array, index);
#endif
}

DEVICE void store(double* __restrict__ array, long long index, Lanes lanes) {
  *reinterpret_cast<Lanes*>(array + index) = lanes;
}

// With BALANCED, this is a streaming load, so that it does not evict the state from the caches.
template <typename T>
DEVICE T read_once(const T* address) {
  return BALANCED ? __ldcs(address) : __ldg(address);
}

DEVICE Lanes splat(double value) {
  Lanes lanes;
  EACH_LANE lanes.at[lane] = value;
  return lanes;
}

// What every launch is given first. A state has `rows` rows, of which the first `input_rows` have a
// term in X. Structures of arguments have only members of eight bytes, as the host packs them.
struct Common {
  const double *first, *second, *third, *table;
  long long rows, input_rows, fine;
};

// The operator's entries in up to three words each, and two numbers that all steps share.
struct Entries {
  const double *first, *second, *third;
  double p, q;
};

// An element of X C^T is a sum of DENSE_TERMS products.
constexpr int DENSE_TERMS = SCALAR ? 1 : INPUTS, WORD_SIZE = SCALAR ? 1 : INPUTS * CHANNELS;

// What belongs to one step: two numbers, and then each word of C_k, transposed.
struct Record {
  const double* numbers;
  int k;

  template <int Words>
  static DEVICE Record of(const double* table, int k) {
    return {table + k * (2 + Words * WORD_SIZE), k};
  }

  DEVICE const double* word(int index) const {
    return numbers + 2 + index * WORD_SIZE;
  }

  // C's side of product j, for the lanes from `channel`.
  template <int Words>
  DEVICE Planes<Words> factor(int j, int channel) const {
    Planes<Words> c;
    EACH(w, Words) c.plane[w] =
        SCALAR ? splat(*word(w)) : load_constant(word(w), j * CHANNELS + channel);
    return c;
  }
};

// A finished sum had `terms` products. A part is that of one segment of a long row.
struct Ending {
  int terms;
  bool is_part;
};

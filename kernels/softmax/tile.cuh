// A block's tile of a row, which it holds in registers; and the argument of every softmax kernel.
//
// Parameters: PACKS, of four elements for each thread; FIT, which is 2 if rows are whole tiles,
// 1 if they are whole packs, and 0 if elements must move one by one, under any strides.
// With 1 and 2, rows are contiguous and aligned to a pack.
#pragma once
#include "overlap.cuh"
#include "storage.cuh"

constexpr int PACK = 4, ITEMS = PACKS * PACK, TILE = THREADS * ITEMS, WARPS = THREADS / 32;
using Items = Sum[ITEMS];
using Count = unsigned long long;

template <class T>
struct Rows {
  T* at;
  long long pitch, step;  // In elements.
};

struct Job {
  Rows<Stored> x, y;
  Rows<Sum> held;    // What passes through global memory between phases. It may be y.
  Sum* notes;        // By Note, row and tile.
  Count* arrivals;   // At each row's barrier, since the memory was cleared.
  Count* trace;      // See trace.cuh.
  long long rows, width, tiles, first_row, switches;
  double epsilon;
};

struct Place {
  long long row;
  int tile;
};

__device__ __forceinline__ Place own_place(const Job& job) {
  const unsigned tiles = job.tiles;
  return {job.first_row + blockIdx.x / tiles, static_cast<int>(blockIdx.x % tiles)};
}

__device__ __forceinline__ Sum minus_infinity() { return __int_as_float(0xff800000); }

template <int BYTES> struct Word { using Type = uint4; };
template <> struct Word<8> { using Type = uint2; };

template <class T>
union Pack {
  using Moved = typename Word<PACK * sizeof(T)>::Type;
  static constexpr int WORDS = PACK * sizeof(T) / sizeof(Moved);
  Moved words[WORDS];
  T items[PACK];
};

// The column, within its tile, of a thread's item. Neighbouring threads move neighbours.
__device__ __forceinline__ int column_of(int item) {
  return FIT ? (item / PACK * THREADS + threadIdx.x) * PACK + item % PACK
             : item * THREADS + threadIdx.x;
}

// Items past the row's end are `padding`. Loads bypass L1, which may be stale in a launch that
// overlaps another.
template <class T>
__device__ __forceinline__ void load(const Job& job, Rows<T> rows, Place place, Items& items,
                                     Sum padding) {
  const long long step = FIT ? 1 : rows.step;
  const T* start = rows.at + place.row * rows.pitch + place.tile * step * TILE;
  const int left = job.width - place.tile * TILE;
  Pack<T> packs[PACKS] = {};
#pragma unroll
  for (int n = 0; n < ITEMS; n += FIT ? PACK : 1) {
    if (FIT < 2 && column_of(n) >= left) continue;
    const T* at = start + column_of(n) * step;
    if constexpr (FIT) {
#pragma unroll
      for (int word = 0; word < Pack<T>::WORDS; ++word) {
        packs[n / PACK].words[word] =
            __ldcg(reinterpret_cast<const typename Pack<T>::Moved*>(at) + word);
      }
    } else {
      packs[n / PACK].items[n % PACK] = __ldcg(at);
    }
  }
#pragma unroll
  for (int n = 0; n < ITEMS; ++n) {
    const T item = packs[n / PACK].items[n % PACK];
    if constexpr (sizeof(T) == 2) items[n] = widen(item);
    else items[n] = item;
    if (FIT < 2 && column_of(FIT ? n / PACK * PACK : n) >= left) items[n] = padding;
  }
}

template <class T>
__device__ __forceinline__ void store(const Job& job, Rows<T> rows, Place place,
                                      const Items& items) {
  const long long step = FIT ? 1 : rows.step;
  T* start = rows.at + place.row * rows.pitch + place.tile * step * TILE;
  const int left = job.width - place.tile * TILE;
  Pack<T> packs[PACKS];
#pragma unroll
  for (int n = 0; n < ITEMS; ++n) {
    if constexpr (sizeof(T) == 2) packs[n / PACK].items[n % PACK] = narrow(items[n]);
    else packs[n / PACK].items[n % PACK] = items[n];
  }
#pragma unroll
  for (int n = 0; n < ITEMS; n += FIT ? PACK : 1) {
    if (FIT < 2 && column_of(n) >= left) continue;
    T* at = start + column_of(n) * step;
    if constexpr (FIT) {
#pragma unroll
      for (int word = 0; word < Pack<T>::WORDS; ++word) {
        __stwb(reinterpret_cast<typename Pack<T>::Moved*>(at) + word, packs[n / PACK].words[word]);
      }
    } else {
      *at = packs[n / PACK].items[n % PACK];
    }
  }
}

__device__ __forceinline__ void load_input(const Job& job, Place place, Items& items) {
  load(job, job.x, place, items, minus_infinity());
}

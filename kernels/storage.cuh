// Numbers as they are stored and as they are summed, with no header of the toolkit.
//
// Parameters: PRECISION, the stored significand's bits (8, 11, 24 or 53); WIDE, whether sums are
// in binary64 and not binary32. Widening is exact. Narrowing rounds to nearest, ties to even, and
// from binary64 to 16 bits it passes through binary32. No subnormal is flushed.
#pragma once

#if WIDE
using Sum = double;
#else
using Sum = float;
#endif

#if PRECISION == 53
using Stored = double;
#elif PRECISION == 24
using Stored = float;
#else
using Stored = unsigned short;
#endif

// Two 16-bit numbers in a word, the first in its low half.
__device__ __forceinline__ float2 widen_pair(unsigned word) {
  if (PRECISION == 8) return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000u)};
  float2 pair;
  asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(word));
  return pair;
}

__device__ __forceinline__ unsigned narrow_pair(float first, float second) {
  unsigned word;
#if __CUDA_ARCH__ >= 800 && PRECISION == 8
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
#elif PRECISION == 8
  const auto half = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
  };
  word = half(first) | half(second) << 16;
#else
  asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(first), "f"(second));
#endif
  return word;
}

__device__ __forceinline__ Sum widen(Stored value) {
  if constexpr (PRECISION < 24) return widen_pair(value).x;
  return value;
}

__device__ __forceinline__ Stored narrow(Sum value) {
  if constexpr (PRECISION < 24) return narrow_pair(value, 0.0f);
  return value;
}

// Eight neighbours, which move in 16-byte words.
constexpr int GROUP = 8;
union Group {
  uint4 words[GROUP * sizeof(Stored) / 16];
  unsigned pairs[GROUP / 2];
  Stored items[GROUP];
};

__device__ __forceinline__ Group load_group(const Stored* at) {
  Group group;
#pragma unroll
  for (int n = 0; n < sizeof(Group) / 16; ++n) group.words[n] = reinterpret_cast<const uint4*>(at)[n];
  return group;
}

__device__ __forceinline__ void store_group(Stored* at, const Group& group) {
#pragma unroll
  for (int n = 0; n < sizeof(Group) / 16; ++n) __stwb(reinterpret_cast<uint4*>(at) + n, group.words[n]);
}

__device__ __forceinline__ void widen(const Group& group, Sum (&values)[GROUP]) {
#pragma unroll
  for (int n = 0; n < GROUP; ++n) {
    const float2 pair = widen_pair(group.pairs[n / 2]);
    values[n] = PRECISION >= 24 ? widen(group.items[n]) : n % 2 ? pair.y : pair.x;
  }
}

__device__ __forceinline__ Group narrow(const Sum (&values)[GROUP]) {
  Group group;
#pragma unroll
  for (int n = 0; n < GROUP; ++n) {
    if (PRECISION >= 24) group.items[n] = narrow(values[n]);
    else if (n % 2) group.pairs[n / 2] = narrow_pair(values[n - 1], values[n]);
  }
  return group;
}

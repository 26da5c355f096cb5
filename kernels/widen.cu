// Copies a strided matrix to contiguous binary64, exactly. CuPy's own casts flush subnormals.
//
// Parameter: PRECISION, the source's significand bits. Strides are in bytes, and may be negative.
// One thread for each element.
__device__ double read(const char* at) {
  if (PRECISION == 53) return *reinterpret_cast<const double*>(at);
  if (PRECISION == 24) return *reinterpret_cast<const float*>(at);
  const unsigned short bits = *reinterpret_cast<const unsigned short*>(at);
  if (PRECISION == 8) return __uint_as_float(static_cast<unsigned>(bits) << 16);
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(bits));
  return single;
}

extern "C" __global__ void widen(const char* source, long long row_stride, long long column_stride,
                                 long long columns, long long count, double* out) {
  const long long index = static_cast<long long>(blockIdx.x) * THREADS + threadIdx.x;
  if (index >= count) return;
  out[index] = read(source + index / columns * row_stride + index % columns * column_stride);
}

// Programmatic dependent launch: a kernel is set up while the one before it in its stream runs.
// In a launch that did not ask to overlap, and before Hopper, neither function does anything.
#pragma once

// Every thread calls this before it touches global memory. It returns once all earlier work has
// ended and can be seen. Reads after it must not be of `const __restrict__` data, which the
// compiler may move above it.
__device__ __forceinline__ void await_earlier_work() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel be set up before this one's blocks exit. That changes no result. Too early,
// its blocks crowd onto the multiprocessors that happen to be free.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

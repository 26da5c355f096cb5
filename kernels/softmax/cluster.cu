// A thread-block cluster takes a row. x is read once and y written once; nothing else touches
// global memory. Each warp sends its part straight to every block's shared memory, with a store
// that also counts towards that block's mbarrier, so no block waits at a fence.
//
// A term meets PACKS + 2 additions in its thread, 5 in its warp, and BLOCKS WARPS / 32 + 6 after.
//
// Parameter: BLOCKS, in the cluster, up to 16. With 1 it needs no cluster, and runs on any GPU.
#include "softmax/phases.cuh"

template <class V>
struct Mailbox {
  V parts[BLOCKS * WARPS];
  Count barrier;
};

#if BLOCKS > 1
__device__ __forceinline__ unsigned shared_address(const void* at) {
  return __cvta_generic_to_shared(at);
}

__device__ __forceinline__ unsigned address_in(int block, const void* at) {
  unsigned found;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(found) : "r"(shared_address(at)), "r"(block));
  return found;
}

// Its barrier completes once all parts have come.
template <class V>
__device__ __forceinline__ void open(Mailbox<V>& box) {
  const unsigned barrier = shared_address(&box.barrier), bytes = sizeof(box.parts);
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void announce(Mailbox<Extent>& extents, Mailbox<Sum>& sums) {
  if (!threadIdx.x) {
    open(extents);
    open(sums);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncthreads();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// After it every block of the cluster is running, and its mailboxes are open.
__device__ __forceinline__ void await_announcements() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

#define SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"

// All threads of the cluster call together. A block exits only after all that is sent to it has come.
template <class V>
__device__ __forceinline__ V over_cluster(Mailbox<V>& box, Place place, V none, V own) {
  const union { V value; unsigned word; Count words[2]; } part = {over_warp(own)};
  if (const int block = threadIdx.x % 32; block < BLOCKS) {
    const unsigned to = address_in(block, &box.parts[place.tile * WARPS + threadIdx.x / 32]);
    const unsigned barrier = address_in(block, &box.barrier);
    if constexpr (sizeof(V) == 4) {
      asm volatile(SEND ".b32 [%0], %2, [%1];" ::"r"(to), "r"(barrier), "r"(part.word) : "memory");
    } else if constexpr (sizeof(V) == 8) {
      asm volatile(SEND ".b64 [%0], %2, [%1];" ::"r"(to), "r"(barrier), "l"(part.words[0]) : "memory");
    } else {
      asm volatile(SEND ".v2.b64 [%0], {%2, %3}, [%1];" ::"r"(to), "r"(barrier), "l"(part.words[0]),
                   "l"(part.words[1])
                   : "memory");
    }
  }
  for (unsigned has_come = 0; !has_come;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(has_come)
                 : "r"(shared_address(&box.barrier))
                 : "memory");
  }
  __syncwarp();
  return over_parts(none, BLOCKS * WARPS, [&](int n) { return box.parts[n]; });
}
#else
__device__ __forceinline__ void announce(Mailbox<Extent>&, Mailbox<Sum>&) {}
__device__ __forceinline__ void await_announcements() {}

template <class V>
__device__ __forceinline__ V over_cluster(Mailbox<V>&, Place, V, V own) {
  return over_block(own);
}
#endif

// A tile's own sums exist only for the intermediate checks.
template <class V>
__device__ __forceinline__ V of_tile(V own) {
  own = over_block(own);
  __syncthreads();
  return own;
}

CROWDED_KERNEL(cluster) {
  __shared__ Mailbox<Extent> extents;
  __shared__ Mailbox<Sum> sums;
  const Place place = {blockIdx.x / BLOCKS, static_cast<int>(blockIdx.x % BLOCKS)};
  announce(extents, sums);
  await_earlier_work();

  start_phase(job, A, place);
  Items items;
  load_input(job, place, items);
  await_announcements();
  const Extent own = extent_of(items);
  if (TRACED) write_extent(job, place, of_tile(own));
  end_phase(job, A, place);
  const Shift shift = shift_of(job, over_cluster(extents, place, no_extent(), own));

  start_phase(job, B, place);
  exponentiate(items, shift);
  const Sum sum = sum_of(items);
  if (TRACED) write_shift(job, place, shift);
  if (TRACED) write_note(job, TILE_SUM, place, of_tile(sum));
  end_phase(job, B, place);
  const Sum total = over_cluster(sums, place, Sum(0), sum);
  admit_next_kernel();

  phase_c(job, place, items, [&] { return total; });
}

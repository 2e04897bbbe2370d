/* Fills shared memory, so that no kernel finds there what another has left. Each block is to get
 * all that a multiprocessor has. */
extern "C" __global__ void sweep(unsigned word, unsigned count) {
    extern __shared__ unsigned words[];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        ((volatile unsigned *)words)[i] = word;
}

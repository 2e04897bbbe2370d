/* The least that a fatbin can hold. */
extern "C" __global__ void empty() {
}

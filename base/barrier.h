/* A memory barrier that one thread pays for on behalf of all. It lets the frequent side of a
 * store-then-load handshake do with a compiler barrier. */
#ifndef BASE_BARRIER_H
#define BASE_BARRIER_H

/* Once for the process, or more often. */
void barrier_register(void);
/* Returns once every other thread of the process has passed a full barrier. */
void barrier_all_threads(void);

#endif
